//! `import` and `export`, against the tools whose formats they speak.

use std::fs;

use super::paths;
use crate::support::*;

const IMA_LOG: &str = "/sys/kernel/security/ima/ascii_runtime_measurements";

pub(super) fn sha256sum_agrees_in_both_directions() {
    let directory = enter_test_directory();
    let names = ["a b", "back\\slash", "new\nline", "stale"];
    for name in names {
        write_executable(name, &SCRIPT.saying(A));
    }
    sh("sha256sum -- * >../sums");
    SCRIPT.unenrolled("stale");
    binauth!("import", "--format", "sha256sum", "../sums")
        .exits(1)
        .says("stale: differs");
    names[..3].iter().for_each(assert_runs);
    assert_refused("stale");
    write_executable("stale", &SCRIPT.saying(A));
    assert_runs("stale");
    let again = binauth!("import", "--json", "--format", "sha256sum", "../sums")
        .succeeds()
        .json();
    assert_eq!(again["changed"], false);

    let checked = sh(&format!(
        "binauth export --format sha256sum | grep {directory}/ | sha256sum --check --strict"
    ));
    assert_eq!(checked.lines().count(), names.len());
}

pub(super) fn fapolicyd_agrees_in_both_directions() {
    let directory = enter_test_directory();
    let names = ["100%20", "a b", "plain"];
    for name in names {
        write_executable(format!("app/{name}"), &PROGRAM.saying(A));
    }
    let expected = names.map(|name| format!("{directory}/app/{name}"));
    let read_back = |file: &str| {
        let records = binauth!(
            "import",
            "--dry-run",
            "--json",
            "--format",
            "fapolicyd",
            file
        )
        .succeeds()
        .json_lines();
        assert_eq!(paths(&records), expected);
    };
    sh("fapolicyd-cli --file add $PWD/app --trust-file app");
    read_back("/etc/fapolicyd/trust.d");
    binauth!("import", "--format", "fapolicyd", "/etc/fapolicyd/trust.d").succeeds();
    expected.iter().for_each(assert_runs);

    // Only the daemon fills the database. It is given our export, and refuses nothing itself.
    sh("binauth export --format fapolicyd --id pkg:generic/imported/fapolicyd >/etc/fapolicyd/trust.d/app
        sed -i 's/^trust = .*/trust = file/' /etc/fapolicyd/fapolicyd.conf
        echo 'allow perm=any all : all' >/etc/fapolicyd/compiled.rules
        systemd-run --unit=filler fapolicyd --debug-deny --permissive");
    wait_until("fapolicyd has filled its database", || {
        sh("journalctl --unit=filler").contains("Starting to listen")
    });
    sh("systemctl stop filler; fapolicyd-cli --dump-db >dump");
    read_back("dump");
}

pub(super) fn the_kernels_ima_log_is_read_and_reproduced() {
    let directory = enter_test_directory();
    let program = PROGRAM.enrolled(format!("{directory}/my app"));
    fs::write(
        "/sys/kernel/security/ima/policy",
        "measure func=BPRM_CHECK template=ima-ng\n",
    )
    .unwrap();
    assert_runs(&program);
    let log = fs::read_to_string(IMA_LOG).unwrap();
    binauth!("revoke", program).succeeds();
    assert_refused(&program);

    binauth!("import", "--format", "ima", IMA_LOG)
        .exits(1)
        .says("skipped 1 entry");
    assert_runs(&program);
    let exported = sh("binauth export --format ima --id pkg:generic/imported/ima | grep my_app");
    assert!(
        log.lines().any(|line| line == exported),
        "{exported}\n{log}"
    );
}
