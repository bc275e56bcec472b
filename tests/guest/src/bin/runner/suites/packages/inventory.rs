//! Software IDs and advisories.

use std::process::{Command, Stdio};

use serde_json::json;

use super::{paths, records_of};
use crate::support::*;

fn release() -> String {
    sh(". /etc/os-release; echo $VERSION_ID")
}

pub(super) fn ids_select_records_and_appear_in_events() {
    let directory = enter_test_directory();
    for (file, id) in [
        ("old", "pkg:generic/acme/app@1"),
        ("new", "pkg:generic/acme/app@2"),
    ] {
        write_executable(file, &SCRIPT.saying(A));
        binauth!("enroll", "--id", id, file).succeeds();
    }
    assert_eq!(records_of("pkg:generic/acme/app").len(), 2);
    binauth!("revoke", "--id", "pkg:generic/acme/app@1").succeeds();
    assert_eq!(
        paths(&records_of("pkg:generic/acme/app")),
        [format!("{directory}/new")]
    );
    assert_refused("old");
    assert_runs("new");

    assert_refused(SCRIPT.unenrolled("new"));
    assert_eq!(
        event_for(&format!("{directory}/new"), "exec")["id"],
        "pkg:generic/acme/app@2"
    );

    let inventory = binauth!("export", "--format", "cyclonedx")
        .succeeds()
        .json();
    let components = inventory["components"].as_array().unwrap();
    let tool = components
        .iter()
        .find(|component| component["name"] == "tool")
        .unwrap();
    assert_eq!(
        tool["purl"],
        format!(
            "pkg:deb/debian/tool@1?arch=all&distro=debian-{}&upstream=toolbox%401",
            release()
        )
    );
}

pub(super) fn advisories_find_and_withdraw_what_is_affected() {
    // It blocks on writing more than the pipe holds.
    let mut running = Command::new("tool")
        .arg("x".repeat(100_000))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let finding = binauth!("advisories", "--json", "/share/all.zip")
        .exits(1)
        .json();
    assert_eq!(finding["advisory"], "TEST-1");
    assert_eq!(finding["id"], "pkg:deb/debian/tool@1?arch=all");
    assert_eq!(finding["fixed"], "2");
    assert_eq!(
        finding["running"],
        json!([{"path": "/usr/bin/tool", "pids": [running.id()]}])
    );
    running.kill().unwrap();
    running.wait().unwrap();

    let serial = status()["serial"].clone();
    binauth!("advisories", "--revoke", "/share/libc.json")
        .exits(1)
        .says("--force");
    assert_eq!(status()["serial"], serial);

    binauth!("advisories", "--revoke", "/share/all.zip").succeeds();
    assert_refused("/usr/bin/tool");
    binauth!("advisories", "/share/all.zip").succeeds();
    assert_eq!(explained("/var/lib/dpkg/info/tool.prerm"), "enrolled");
    binauth!("undo").succeeds();
    assert_eq!(sh("tool x"), "x");
}

pub(super) fn advisories_find_a_signed_kernel_and_say_when_nothing_was_checked() {
    enter_test_directory();
    write_executable("tree/usr/bin/signed", &SCRIPT.saying(A));
    sh(r"mkdir -m 755 tree/DEBIAN
        printf '%s\n' 'Package: image' 'Version: 1' 'Architecture: all' 'Source: kernel-signed-amd64' \
            'Built-Using: kernel (= 6.1-1)' >tree/DEBIAN/control
        dpkg-deb -Znone --build tree image.deb; binauth enroll image.deb");
    let _afterwards = Afterwards("binauth undo");
    let check = |ecosystem: &str, fixed: &str, options: &str| {
        let record = json!({"id": "TEST-3", "upstream": ["CVE-0000-0003"], "affected": [{
            "package": {"ecosystem": ecosystem, "name": "kernel"},
            "ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": fixed}]}],
        }]});
        std::fs::write("osv.json", record.to_string()).unwrap();
        try_sh(&format!("binauth advisories {options} osv.json"))
    };
    let own = format!("Debian:{}", release());
    check(&own, "6.1-2", "")
        .exits(1)
        .says("about: CVE-0000-0003");
    let finding = check(&own, "6.1-2", "--json").exits(1).json();
    assert_eq!(finding["id"], "pkg:deb/debian/image@1?arch=all");
    assert_eq!(finding["upstream"], json!(["CVE-0000-0003"]));
    check(&own, "6.1-1", "")
        .succeeds()
        .says("0 packages affected");
    for (ecosystem, options) in [
        ("Ubuntu:24.04:LTS", ""),
        ("Debian:sid", "--revoke"),
        (&own, "--release bookworm"),
    ] {
        check(ecosystem, "6.1-2", options)
            .exits(3)
            .says("nothing was checked");
    }
    check("Debian:sid", "6.1-2", "--release 11 --release sid").exits(1);
}

pub(super) fn registries_packages_are_named_matched_and_exported() {
    enter_test_directory();
    let install = |version: &str| {
        sh(&format!(
            "mkdir -p a.dist-info; echo pass >a.py; echo a.py,, >a.dist-info/RECORD
            printf 'Name: My_Lib\\nVersion: {version}\\n' >a.dist-info/METADATA; binauth enroll ."
        ));
    };
    sh("cp /share/app.jar .");
    install("2.0rc1");
    let affected = |ecosystem, name| {
        let range = json!({"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "2.0"}]});
        json!({"package": {"ecosystem": ecosystem, "name": name}, "ranges": [range]})
    };
    let entries = [
        affected("PyPI", "my.lib"),
        affected("Maven", "org.example:inner"),
    ];
    let advisory = json!({"id": "TEST-2", "affected": entries});
    std::fs::write("osv.json", advisory.to_string()).unwrap();
    let ids = [
        "pkg:maven/org.example/inner@2.0-beta9",
        "pkg:pypi/my-lib@2.0rc1",
    ];
    let findings = binauth!("advisories", "--json", "osv.json")
        .exits(1)
        .json_lines();
    assert!(findings.iter().map(|finding| &finding["id"]).eq(&ids));
    let inventory = binauth!("export", "--format", "cyclonedx")
        .succeeds()
        .json();
    let components = inventory["components"].as_array().unwrap();
    assert!(
        ids.iter()
            .all(|id| components.iter().any(|it| it["purl"] == *id))
    );

    // The file is the same in the next version.
    install("2.0");
    binauth!("advisories", "--revoke", "osv.json").succeeds();
    binauth!("advisories", "osv.json").succeeds();
    let left = binauth!("list", "--json", ".").succeeds().json();
    assert_eq!(left["id"], "pkg:pypi/my-lib@2.0");
}
