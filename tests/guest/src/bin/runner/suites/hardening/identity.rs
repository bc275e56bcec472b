//! Starting one file in another's name. The callers have turned on a setting that goes by programs.

use std::fs;

use crate::support::*;

/// Runs `script` with a binfmt_misc handler for files named *.handled. Gives nothing before Linux
/// 7.3, which brought the flags.
fn with_handler(interpreter: &str, flag: char, script: &str) -> Option<Finished> {
    sh("mkdir -p handlers; mount -t binfmt_misc none handlers");
    let _unmount = Unmount("handlers");
    let handler = format!(":test:E::handled::{interpreter}:{flag}");
    if fs::write("handlers/register", handler).is_err() {
        assert!(!sh("uname -r").starts_with("7.3."));
        return None;
    }
    let _remove = Afterwards("echo -1 >handlers/test");
    Some(try_sh(script))
}

/// `b.perl` is a script with no record.
pub(super) fn assert_perl_keeps_its_marks() {
    enroll(SCRIPT.unenrolled("a.handled"));
    if let Some(disguised) = with_handler("/usr/bin/perl", 'T', "./a.handled b.perl") {
        assert_eq!(disguised.fails().stdout, "");
        let path = fs::canonicalize("a.handled").unwrap();
        let event = event_for(path.to_str().unwrap(), "exec");
        assert_eq!(event["reason"], "code-injection");
    }
}

pub(super) fn assert_only_a_loader_starts_a_jit_compiler() {
    let refusals = || {
        metric(r#"binauth_decisions_total{hook="exec",verdict="denied",reason="code-injection""#)
    };
    write_executable("jit.handled", &PROGRAM.saying(A));
    binauth!("enroll", "--jit", "jit.handled").succeeds();
    assert_runs("jit.handled");

    let bind = format!("mount --bind /usr/bin/true {LD_SO}; ./jit.handled");
    try_sh(&format!("unshare --mount sh -c '{bind}'")).fails();
    let path = fs::canonicalize("jit.handled").unwrap();
    let event = event_for(path.to_str().unwrap(), "exec");
    assert_eq!(event["reason"], "code-injection");

    let before = refusals();
    if let Some(substituted) = with_handler("/usr/bin/true", 'L', "./jit.handled") {
        substituted.fails();
        wait_until("the refusal is counted", || refusals() > before);
        let genuine = with_handler(LD_SO, 'L', "./jit.handled").unwrap();
        genuine.succeeds().says(A);
    }
}
