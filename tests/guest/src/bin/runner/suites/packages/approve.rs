//! From audit mode's events to records.

use std::collections::BTreeMap;

use crate::support::*;

pub(super) fn approval_enrols_only_what_is_safe() {
    let directory = enter_test_directory();
    let audit = auditing();
    PROGRAM.enrolled("tampered");
    for name in ["good", "changed", "users", "tampered"] {
        assert_eq!(try_run(PROGRAM.unenrolled(name)).as_deref(), Ok(B));
        event_for(&format!("{directory}/{name}"), "exec");
    }
    sh("echo >>changed; chown user users");

    let serial = status()["serial"].clone();
    let review = binauth!("approve", "--json", directory)
        .exits(1)
        .json_lines();
    let obstacles = BTreeMap::from_iter(review.iter().map(|file| {
        let name = file["path"].as_str().unwrap().rsplit('/').next().unwrap();
        (name, file["obstacle"].as_str())
    }));
    let expected = [
        ("changed", Some("changed")),
        ("good", None),
        ("tampered", Some("modified")),
        ("users", Some("user-writable")),
    ];
    assert_eq!(obstacles, expected.into());
    assert_eq!(status()["serial"], serial);

    binauth!("approve", "--yes", directory).exits(1);
    assert_ne!(explained("users"), "enrolled");
    binauth!("approve", "--yes", "--include-user-writable", "users").succeeds();
    drop(audit);
    assert_eq!(sh("./good; ./users"), format!("{B}\n{B}"));
    assert_refused("changed");
    assert_refused("tampered");
}

pub(super) fn a_terminal_is_asked_file_by_file() {
    let directory = enter_test_directory();
    let names = ["1", "2", "3", "4", "5"];
    for name in names {
        assert_refused(PROGRAM.unenrolled(name));
    }
    event_for(&format!("{directory}/5"), "exec");
    let answer = |lines: &str| {
        // `script` provides the terminal.
        sh(&format!(
            "printf '{lines}' | script --quiet --return --command 'binauth approve .' /dev/null"
        ));
        names.map(|name| try_run(name).is_ok())
    };
    assert_eq!(
        answer(r"\nwhat\nY\nd\n"),
        [false, true, false, false, false]
    );
    assert_eq!(answer(r"no\na\n"), [false, true, true, true, true]);
}

pub(super) fn content_that_has_gone_is_grouped_and_can_be_allowed() {
    let directory = enter_test_directory();
    for name in ["random1", "random2"] {
        write_executable(name, &PROGRAM.saying("ghost"));
        assert_refused(name);
        event_for(&format!("{directory}/{name}"), "exec");
    }
    let sha256 = digest("random1");
    sh("mv random1 random3; rm random2");
    let file = binauth!("approve", "--json", ".").exits(1).json();
    assert!(
        file["obstacle"] == "gone" && file["names"] == 2 && file["sha256"] == sha256,
        "{file}"
    );
    binauth!("approve", "--yes", ".").exits(1);
    assert_refused("random3");
    binauth!("approve", "--yes", "--include-gone", "random1").succeeds();
    assert_eq!(try_run("random3").as_deref(), Ok("ghost"));
    binauth!("approve", ".").succeeds();
    binauth!("undo").succeeds();
    assert_refused("random3");
}
