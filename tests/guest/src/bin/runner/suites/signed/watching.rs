//! Watched directories.

use super::{programs, vendor_sh};
use crate::support::*;

fn logged(text: &str) {
    wait_until(&format!("the watcher logs {text:?}"), || {
        sh("journalctl --boot --unit=binauth-watch --output=cat").contains(text)
    });
}

pub(super) fn an_agent_updates_itself() {
    let here = enter_test_directory();
    programs(&["v1", "foreign", "unsigned"]);
    PROGRAM.unenrolled("v2");
    write_executable("script", &SCRIPT.saying(A));
    vendor_sh(
        "sign v1 --id pkg:generic/acme/agent@1; sign v2 script --id pkg:generic/acme/agent@2
        sign_as stranger foreign; install -d -o user -m 700 home; cp v1 home/agent",
    );
    let _afterwards =
        Afterwards("systemctl stop binauth-watch; binauth trust remove /pki/stranger.pem");
    sh("systemctl start binauth-watch");
    let _watching = configured(&format!("signatures.watch = ['{here}/home']"));
    wait_until("version 1 runs", || {
        try_run("home/agent").as_deref() == Ok(A)
    });

    let as_agent = |script: &str| {
        user_sh(&format!("cd {here}; {script}")).succeeds();
    };
    as_agent(
        "cp v2 home/new; mv home/new home/agent; mkdir home/more; cp script* foreign unsigned home/more",
    );
    wait_until("version 2 runs", || {
        try_run("home/agent").as_deref() == Ok(B)
    });
    wait_until("the script runs", || try_run("home/more/script").is_ok());
    logged("more/unsigned: unsigned");
    logged("more/foreign: untrusted");
    assert_refused("home/more/unsigned");
    assert_refused("home/more/foreign");
    assert_refused("v2");

    as_agent("cp --remove-destination v1 home/agent");
    logged("agent: downgrade");
    assert_refused("home/agent");

    binauth!("trust", "add", "/pki/stranger.pem").succeeds();
    wait_until("a newly trusted signer's file runs", || {
        try_run("home/more/foreign").is_ok()
    });
    binauth!("trust", "remove", "/pki/stranger.pem").succeeds();
    assert_refused("home/more/foreign");
    binauth!("trust", "add", "/pki/stranger.pem").succeeds();
    wait_until("it runs again", || try_run("home/more/foreign").is_ok());
    as_agent("rm -r home/more");
    wait_until("deleted files have no records", || {
        records_under(format!("{here}/home/more")).is_empty()
    });
}
