//! `history`, `undo` and comments.

use super::*;

pub(super) fn the_history_says_who_when_and_why() {
    let path = enter_test_directory() + "/a";
    write_executable(&path, &PROGRAM.saying(A));
    let first = &history("/usr/bin/id")[0];
    assert!(
        first["action"] == "init" && first["verified"] == true,
        "{first}"
    );

    let required = configured("history.require_comment = true");
    assert_eq!(
        last_change()["settings"][0],
        "history.require_comment = true"
    );
    try_sh(&format!("binauth enroll {path}"))
        .exits(1)
        .says("--comment");
    binauth!("mode", "audit").exits(1).says("--comment");
    assert_refused(&path);
    binauth!("enroll", "--comment", HOSTILE, path).succeeds();
    assert_runs(&path);
    sh(&format!(
        "{SSH} 'sudo binauth mode audit --comment off && sudo binauth mode enforce --comment on'"
    ));
    sh("echo >/etc/binauth/conf.d/test.toml; systemctl reload binauthd");
    drop(required);

    let [enrolment] = &history(&path)[..] else {
        panic!("not one change")
    };
    assert!(
        enrolment["comment"] == HOSTILE && enrolment["uid"] == 0 && enrolment["auid"].is_null(),
        "{enrolment}"
    );
    assert!(
        enrolment["files"][0]["path"] == path && enrolment["files"][0]["sha256"] == digest(&path),
        "{enrolment}"
    );
    let mine = history("--user user --by person --since 1h");
    let off = mine
        .iter()
        .find(|change| change["comment"] == "off")
        .unwrap();
    assert!(
        off["auid"] == USER && off["uid"] == 0 && off["mode"] == "audit",
        "{off}"
    );
    assert_eq!(off["command"], "binauth mode audit --comment off");
    assert_eq!(
        binauth!("explain", "--json", path).json()["change"]["serial"],
        enrolment["serial"]
    );
    for shown in [
        sh("binauth history"),
        sh(&format!("binauth explain {path}")),
        daemon_log(),
    ] {
        assert!(
            shown.contains(r"ticket 7\n\u{1b}[2J") && !shown.contains('\u{1b}'),
            "{shown}"
        );
    }
    user_sh("binauth history").exits(3).says("only root");
    assert!(user_sh(&format!("binauth explain --json {path}")).json()["change"].is_null());

    let _afterwards =
        Afterwards("sed -i s/Ticket/ticket/ $(grep -l Ticket /var/lib/binauth/history/*)");
    sh("sed -i s/ticket/Ticket/ $(grep -l ticket /var/lib/binauth/history/*)");
    binauth!("history")
        .exits(1)
        .says("tampered")
        .says("UNVERIFIED");
}

pub(super) fn changes_name_their_files() {
    let directory = enter_test_directory();
    many_scripts(&directory, 250);
    let dry_run = binauth!("enroll", "--dry-run", directory);
    dry_run
        .says(&format!("added {directory}/0 "))
        .says("and 240 more")
        .says("Would add 250");
    let files = &binauth!("enroll", "--json", directory).json()["files"];
    assert_eq!(files.as_array().unwrap().len(), 250);
    assert_eq!(last_change()["files"], *files);

    let sha256 = digest(PROGRAM.unenrolled("b"));
    let ban = sh(&format!("binauth revoke --digest {sha256}"));
    assert!(
        ban.contains(&format!("banned {sha256}"))
            && ban.contains("Banned 1")
            && !ban.contains("Added"),
        "{ban}"
    );
    binauth!("undo").says("Lifted 1 ban");
}

pub(super) fn undo_takes_one_change_and_passes_over_apt() {
    let directory = enter_test_directory();
    let enrol = |path: &str, word: &str| {
        write_executable(path, &PROGRAM.saying(word));
        binauth!("enroll", "--json", path).json()["serial"].to_string()
    };
    let [first, other, second, _] =
        [("a", B), ("b", A), ("a", A), ("c", A)].map(|(path, word)| enrol(path, word));
    sh(
        r#"mkdir -p tool/DEBIAN tool/usr/bin; cp a tool/usr/bin/trail-tool
        printf 'Package: trail-tool\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: test\n' >tool/DEBIAN/control
        dpkg-deb --build tool; apt-get install --yes ./tool.deb"#,
    );
    assert_eq!(last_change()["by"], "package-manager");
    binauth!("undo").succeeds();
    assert_refused("c");
    binauth!("undo", first)
        .exits(1)
        .says(&format!("change {second} has changed {directory}/a"));
    binauth!("undo", other).succeeds();
    assert_refused("b");
    assert_runs("a");
    assert_runs("/usr/bin/trail-tool");
}

pub(super) fn the_history_outlasts_a_new_store_and_comes_with_a_backup() {
    let path = enter_test_directory() + "/a";
    write_executable(&path, &PROGRAM.saying(A));
    binauth!("enroll", "--comment", "before", path).succeeds();
    sh("binauth rekey; binauth backup backup");
    let verdicts = || {
        history(&path)
            .iter()
            .map(|it| format!("{} {}", it["comment"], it["verified"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(verdicts(), [r#""before" true"#]);

    sh(
        "systemctl stop binauthd; rm /etc/binauth/key/host.key; binauth init --reset --comment afresh",
    );
    assert_eq!(last_change()["comment"], "afresh");
    assert_eq!(verdicts(), [r#""before" false"#]);
    sh("rm $(grep -L afresh /var/lib/binauth/history/*); binauth restore --comment back backup");
    assert_eq!(verdicts(), [r#""before" true"#, r#""back" true"#]);
    assert_runs(&path);
    assert_enforcing();
}
