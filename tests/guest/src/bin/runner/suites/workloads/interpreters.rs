//! `scripts = "interpreters"` for Python, Java and Ansible.

use std::fs;

use crate::support::*;

const HARDENED: &str = "[profile.host]\nscripts = 'interpreters'";

pub(super) fn python_is_refused_a_changed_script_by_default() {
    enter_test_directory();
    sh(&format!(
        "echo 'import part' >app.py; echo 'print(\"{A}\")' >part.py; binauth enroll app.py part.py"
    ));
    assert_eq!(sh("python3 app.py"), A);
    for name in ["part.py", "app.py"] {
        sh(&format!("echo 'print(\"{B}\")' >>{name}"));
        try_sh("python3 app.py")
            .fails()
            .says("Operation not permitted")
            .says(name);
        assert_eq!(explained(name), "modified");
    }
    binauth!("enroll", "app.py", "part.py").succeeds();
    try_sh("python3 app.py").succeeds().says(B);
}

pub(super) fn i2_python_takes_only_enrolled_code_whatever_it_holds() {
    let directory = enter_test_directory();
    for (name, first_line) in [
        ("python", "#!/usr/bin/python3"),
        ("shell", "#!/bin/sh"),
        ("none", ""),
    ] {
        fs::write(name, format!("{first_line}\nprint('{B}')\n")).unwrap();
    }
    fs::write(
        "enrolled.py",
        format!("import sys\nprint('{A}', open(sys.argv[1]).read())"),
    )
    .unwrap();
    sh("cp none module.py; ln -s none link.py; binauth enroll enrolled.py");
    let ways = [
        "python",
        "shell",
        "none",
        "-B -W ignore ./none",
        "-c 'import module'",
        "-m link",
    ];
    for way in ways {
        assert_eq!(sh(&format!("python3 {way}")), B);
    }

    let _settings = configured(HARDENED);
    // The bytecode that the imports have left is no way in either.
    for way in ways {
        try_sh(&format!("python3 {way}"))
            .fails()
            .says("Operation not permitted");
    }
    for name in ["python", "shell", "none"] {
        assert_eq!(
            event_for(&format!("{directory}/{name}"), "script")["reason"],
            "not-enrolled"
        );
    }
    try_sh("python3 enrolled.py none")
        .succeeds()
        .says(A)
        .says(B);
    sh("cat none module.py; sed -i s/bravo/delta/ none");
}

pub(super) fn i3_java_takes_only_enrolled_classes_and_compiles_them() {
    std::env::set_current_dir("/opt/samples").unwrap();
    let java = |arguments: &str| {
        try_sh(&format!(
            "java -XX:TieredStopAtLevel=1 -XX:+PrintCompilation {arguments}"
        ))
    };
    enroll("alpha");
    java("-jar bravo/say.jar").succeeds().says(B);

    let _settings = configured(&format!("{HARDENED}\nmemory = 'no-new-code'"));
    java("-jar alpha/say.jar").fails();
    sh("binauth enroll --jit /usr/lib/jvm/java-*-openjdk-*/bin/java");
    java("-jar alpha/say.jar")
        .succeeds()
        .says(A)
        .says("java.lang.String::");
    java("-cp alpha Say").succeeds().says(A);
    for (arguments, file) in [
        ("-jar bravo/say.jar", "say.jar"),
        ("-cp bravo Say", "Say.class"),
    ] {
        java(arguments).fails();
        assert_eq!(
            event_for(&format!("/opt/samples/bravo/{file}"), "script")["reason"],
            "not-enrolled"
        );
    }
}

pub(super) fn i1_ansible_needs_a_narrow_profile() {
    const NARROW: &str =
        "[profile.ansible]\nusers = ['user']\nscript_directories = ['/home/user/.ansible/tmp']";
    let directory = enter_test_directory();
    PROGRAM.enrolled("a");
    PROGRAM.unenrolled("b");
    let playbook = format!(
        "- hosts: localhost\n  gather_facts: false\n  tasks:\n    - command: '{directory}/{{{{ item }}}}'\n      loop: '{{{{ programs }}}}'"
    );
    fs::write("play.yml", playbook).unwrap();
    let play = |prefix: &str, programs: &str| {
        user_sh(&format!(
            "export HOME=/home/user USER=user LOGNAME=user; {prefix} ansible-playbook -v -e '{{programs: [{programs}]}}' {directory}/play.yml </dev/null"
        ))
    };
    play("", "a").succeeds().says(A);

    // Without its bytecode Python would compile every module at each start.
    sh("binauth enroll /usr/lib/python3*");
    let _settings = configured(&format!("{HARDENED}\n{NARROW}"));
    play("", "a").fails();
    let is_the_module = |event: &serde_json::Value| {
        event["path"]
            .as_str()
            .unwrap()
            .ends_with("AnsiballZ_command.py")
    };
    assert!(
        events()
            .iter()
            .any(|event| event["hook"] == "script" && is_the_module(event))
    );
    play("binauth run --profile ansible --", "a, b")
        .fails()
        .says(A)
        .says("Operation not permitted");
    assert_eq!(
        event_for(&format!("{directory}/b"), "exec")["profile"],
        "ansible"
    );
}
