//! What interpreters are refused under the default settings.

use std::fs;

use crate::support::*;

const AS_CODE: [&str; 6] = [
    "sh a.shell",
    "bash a.shell",
    "sh -c '. ./a.shell'",
    "bash -c 'source a.shell'",
    "perl a.perl",
    "perl -I. -Ma -e 1",
];

/// `rest` is a comment in each language.
fn write_scripts(word: &str, rest: &str) {
    fs::write("a.shell", format!("echo {word} {rest}\n")).unwrap();
    for name in ["a.perl", "a.pm"] {
        fs::write(name, format!("print '{word}' {rest}\n")).unwrap();
    }
}

fn prints(command: &str, word: &str) -> bool {
    try_sh(command).stdout.contains(word)
}

pub(super) fn an_interpreter_is_refused_a_changed_script() {
    let directory = enter_test_directory();
    write_scripts(A, "");
    binauth!("explain", "a.pm")
        .exits(1)
        .says(r#"scripts = "interpreters""#);
    assert!(prints("perl -I. -Ma -e 1", A), "it has no record");
    binauth!("enroll", "a.shell", "a.perl", "a.pm").succeeds();
    for command in AS_CODE {
        assert!(prints(command, A), "{command}");
    }

    write_scripts(A, "# one more");
    for command in AS_CODE {
        assert_eq!(try_sh(command).fails().stdout, "", "{command}");
    }
    let event = event_for(&format!("{directory}/a.perl"), "script");
    assert_eq!(
        [&event["verdict"], &event["reason"]],
        ["denied", "modified"]
    );
    for command in ["cat a.shell", "perl -ne print a.perl"] {
        assert!(prints(command, A), "{command}");
    }

    // A change that keeps the size shows only in the digest.
    write_scripts(B, "");
    if sh("uname -r").starts_with("6.1.") {
        wait_until("the daemon has hashed it", || !prints("sh a.shell", B));
    }
    assert!(!prints("sh a.shell", B));
    write_scripts(A, "");
    assert!(prints("sh a.shell", A));
    let _writer = open_for_writing("a.shell").unwrap();
    try_sh("sh a.shell").fails().says("Text file busy");
}

/// The hooks remember what kind of program a file is, and no change of policy comes between here.
pub(super) fn a_file_that_becomes_an_interpreter_counts_as_one() {
    enter_test_directory();
    write_scripts(A, "");
    sh("cp /usr/bin/cat tool
        for program in cat dash; do sha256sum </usr/bin/$program | sed \"s|-|$PWD/tool|\"; done >list
        binauth import --format sha256sum list");
    enroll("a.shell");
    write_scripts(A, "# changed");
    let _thaw = frozen();
    for _ in 0..2 {
        sh("cat /usr/bin/cat >tool");
        assert!(prints("./tool a.shell", A), "cat may read it");
        sh("cat /usr/bin/dash >tool");
        assert!(prints(&format!("./tool -c 'echo {A}'"), A));
        assert_eq!(try_sh("./tool a.shell").fails().stdout, "");
    }
}
