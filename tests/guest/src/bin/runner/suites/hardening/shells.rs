//! `scripts = "interpreters"` for the shells and perl, and pinned files.

use std::fs;

use crate::support::*;

/// `FILE` stands for a script, which has no suffix, `#!` line or x bit, and `LD_SO` for the loader.
const AS_CODE: [&str; 8] = [
    "sh FILE.shell",
    "sh -e -o nounset ./FILE.shell",
    "bash FILE.shell",
    "sh -c '. ./FILE.shell'",
    "bash -c 'source FILE.shell'",
    "LD_SO /bin/sh FILE.shell",
    "perl -w FILE.perl",
    "perl -I. -MFILE -e 1",
];
const AS_DATA: [&str; 6] = [
    "cat b.shell",
    "sh -c 'cat <b.shell'",
    "sh -c 'read line <b.shell; echo $line'",
    "bash -c 'echo $(<b.shell)'",
    "bash -c 'exec 3<b.shell; read -u 3 line; echo $line'",
    "perl -ne print b.perl",
];

fn prints(command: &str, word: &str) -> bool {
    try_sh(&command.replace("LD_SO", LD_SO))
        .stdout
        .contains(word)
}

pub(super) fn shells_take_only_enrolled_commands_and_any_data() {
    let directory = enter_test_directory();
    for (name, word) in [("a", A), ("b", B)] {
        sh(&format!(
            "echo 'echo {word}' >{name}.shell; echo 'print \"{word}\"' | tee {name}.perl >{name}.pm"
        ));
    }
    binauth!("enroll", "a.shell", "a.perl", "a.pm").succeeds();
    for command in AS_CODE {
        assert!(prints(&command.replace("FILE", "b"), B), "{command}");
    }

    let _settings = configured("[profile.host]\nscripts = 'interpreters'");
    for command in AS_CODE {
        assert!(prints(&command.replace("FILE", "a"), A), "{command}");
        assert!(!prints(&command.replace("FILE", "b"), B), "{command}");
    }
    for command in AS_DATA {
        assert!(prints(command, B), "{command}");
    }
    let event = event_for(&format!("{directory}/b.perl"), "script");
    assert_eq!(
        [&event["reason"], &event["exe"]],
        ["not-enrolled", "/usr/bin/perl"]
    );
    super::identity::assert_perl_keeps_its_marks();

    // Root's settings under /etc need no record, and a changed script has lost its own.
    let _clean = Afterwards("rm /etc/default/test");
    assert!(prints(
        "cp b.shell /etc/default/test; . /etc/default/test",
        B
    ));
    assert!(!prints(
        "chown user /etc/default/test; . /etc/default/test",
        B
    ));
    assert!(!prints("cp b.shell a.shell; sh a.shell", B));
    enroll("a.shell");
    assert!(prints("sh a.shell", B));
    sh("ldd /usr/bin/sort");

    let has_limit = !status()["limits"].as_array().unwrap().is_empty();
    assert_eq!(has_limit, sh("uname -r").starts_with("6.1."));
}

pub(super) fn a_pinned_file_opens_only_as_enrolled() {
    let directory = enter_test_directory();
    let _clean = Afterwards("binauth revoke settings.conf");
    sh("mkdir other; echo one | tee settings.conf >other/settings.conf");
    binauth!("enroll", "--pin", "settings.conf").succeeds();
    assert_eq!(sh("cat settings.conf"), "one");

    sh("echo two | tee settings.conf >other/settings.conf");
    wait_until("the daemon has seen the change", || {
        daemon_log().contains("settings.conf was modified")
    });
    assert!(fs::read("settings.conf").is_err());
    assert_eq!(sh("cat other/settings.conf"), "two");
    assert_eq!(
        event_for(&format!("{directory}/settings.conf"), "open")["reason"],
        "modified"
    );
    binauth!("explain", "settings.conf")
        .exits(1)
        .says("enroll --pin");
    binauth!("enroll", "--pin", "settings.conf").succeeds();
    assert_eq!(sh("cat settings.conf"), "two");
}
