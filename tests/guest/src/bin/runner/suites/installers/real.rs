//! The real installers. Each installs version 1, and then version 2 while the first still runs.

use std::{
    fs,
    process::{Command, Stdio},
};

use crate::support::*;

/// `command` runs in the directory of the version's samples. Gives the records below `home`.
#[track_caller]
fn install_and_upgrade(command: &str, program: &str, home: &str) -> Vec<serde_json::Value> {
    let install = |version: u32| {
        let script = format!("cd /opt/samples/{version}; binauth install -- {command} </dev/null");
        let finished = try_sh(&script);
        assert!(
            !finished.succeeds().stderr.contains("binauth:"),
            "{}",
            finished.stderr
        );
    };
    let refusals = events().len();
    install(1);
    assert_runs(program);
    let mut old = Command::new(program);
    let old = old.arg("wait").stdin(Stdio::piped()).stdout(Stdio::piped());
    let old = old.spawn().unwrap();
    let call = format!("/proc/{}/syscall", old.id());
    wait_until("it reads its input", || {
        fs::read_to_string(&call)
            .unwrap()
            .split(' ')
            .take(2)
            .eq(["0", "0x0"])
    });

    install(2);

    assert_eq!(try_run(program).unwrap(), B);
    assert_eq!(word_of(old.wait_with_output()).unwrap(), A);
    assert_eq!(events()[refusals..], [serde_json::Value::Null; 0]);
    sh(&format!("binauth scan {home}; binauth verify {home}"));
    let mut records = records_under(home);
    records.retain(|record| record["state"] == "current");
    records
}

#[track_caller]
fn assert_id(records: &[serde_json::Value], suffix: &str, id: &str) {
    let record = records
        .iter()
        .find(|it| it["path"].as_str().unwrap().ends_with(suffix));
    assert_eq!(record.expect(suffix)["id"], id);
}

pub(super) fn make_install() {
    try_sh("cp -r /opt/samples/1/make /tmp; make -C /tmp/make install").fails();
    install_and_upgrade("make -C make install", "/opt/make/say", "/opt/make");
}

pub(super) fn a_self_extracting_installer() {
    try_sh("sh /opt/samples/1/say.run").fails();
    let records = install_and_upgrade("./say.run", "/opt/run/say", "/opt/run");
    assert_eq!(records[0]["attributes"]["installer"], "say.run");
}

pub(super) fn an_ansible_play() {
    let play = "env LANG=C.UTF-8 ansible-playbook play.yml";
    install_and_upgrade(play, "/opt/play/say", "/opt/play");
}

pub(super) fn make_a_venv() {
    sh("binauth install -- python3 -m venv --copies /opt/venv");
    try_sh("/opt/venv/bin/pip --version")
        .succeeds()
        .says("/opt/venv");
}

pub(super) fn pip_with_a_wheel() {
    let pip = "/opt/venv/bin/pip install --no-index wheeled-*.whl";
    let records = install_and_upgrade(pip, "/opt/venv/bin/wheeled", "/opt/venv");
    assert_id(&records, "/wheeled.py", "pkg:pypi/wheeled@2.0");
}

pub(super) fn pip_with_an_sdist_that_compiles() {
    let pip = "/opt/venv/bin/pip install --no-index -f /usr/share/python-wheels compiled-*.tar.gz";
    let records = install_and_upgrade(pip, "/opt/venv/bin/compiled", "/opt/venv");
    assert_id(&records, "/bin/compiled", "pkg:pypi/compiled@2.0");
}

pub(super) fn npm_with_a_native_add_on() {
    let npm = "npm install --global --offline --prefix /opt/npm ./say.tgz";
    let records = install_and_upgrade(npm, "/opt/npm/bin/say", "/opt/npm");
    assert_id(&records, "/Release/word.node", "pkg:npm/say@2.0.0");
}
