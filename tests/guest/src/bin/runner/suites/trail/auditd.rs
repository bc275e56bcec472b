//! The audit log, with the real auditd, and the journal.

use super::*;

const DROPPED: &str = "binauth_audit_records_dropped_total";

/// Waits until `ausearch` with these options shows a record that has `text`.
#[track_caller]
fn record_with(options: &str, text: &str) -> String {
    let mut found = None;
    wait_until(&format!("ausearch {options} finds {text}"), || {
        let records = try_sh(&format!("ausearch --input-logs {options}")).stdout;
        found = records
            .lines()
            .find(|line| line.contains(text))
            .map(String::from);
        found.is_some()
    });
    found.unwrap()
}

pub(super) fn without_auditd_losses_are_counted() {
    let (directory, before) = (enter_test_directory(), metric(DROPPED));
    assert_runs(PROGRAM.enrolled("a"));
    assert_refused(PROGRAM.unenrolled("b"));
    event_for(&format!("{directory}/b"), "exec");
    wait_until("the change and the refusal are counted", || {
        metric(DROPPED) >= before + 2.0
    });
}

pub(super) fn install_auditd() {
    sh(&format!(
        "{SSH} sudo apt-get install --yes '/share/debs/*.deb' </dev/null; systemctl start auditd"
    ));
    let changes = history("--by package-manager --user user /usr/sbin/auditd");
    let command = changes[0]["command"].as_str().unwrap();
    assert!(command.starts_with("apt-get install --yes"), "{command}");
}

pub(super) fn ausearch_and_the_journal_name_who_logged_in() {
    let directory = enter_test_directory();
    let (path, odd) = (
        format!("{directory}/b"),
        format!("{directory}/x\nBINAUTH_UID=0 res=success"),
    );
    PROGRAM.unenrolled(&path);
    let (sha256, before) = (digest(&path), metric(DROPPED));
    try_sh(&format!(
        "{SSH} -tt 'sudo {path}; sudo binauth enroll --comment approved {path}; {path}' </dev/null"
    ))
    .succeeds()
    .says("Operation not permitted")
    .says(B);
    assert_refused(PROGRAM.unenrolled(&odd));

    let event = event_for(&path, "exec");
    assert!(
        event["uid"] == 0 && event["auid"] == USER && event["session"].is_u64(),
        "{event}"
    );
    assert!(
        event["terminal"].as_str().unwrap().starts_with("pts"),
        "{event}"
    );
    let refusal = record_with(
        "-ul user -m ANOM_EXEC --success no -x sudo",
        &format!("path=\"{path}\""),
    );
    assert!(
        refusal.contains("reason=not-enrolled") && refusal.contains(&sha256),
        "{refusal}"
    );
    record_with("-ul user -m USYS_CONFIG --success yes", "data=\"approved\"");
    let hex: String = odd.bytes().map(|byte| format!("{byte:02X}")).collect();
    record_with("-m ANOM_EXEC --success no", &format!("path={hex}"));
    assert!(!sh("ausearch --input-logs -ul user").contains(&hex));
    try_sh("aureport --input-logs --interpret --anomaly | grep -w user").says("ANOM_EXEC");
    try_sh("aureport --input-logs --interpret --config | grep -w user").says("USYS_CONFIG");
    assert_eq!(metric(DROPPED), before);

    let journal = |matches: &str| {
        try_sh(&format!(
            "journalctl --sync; journalctl --unit=binauthd --output=json {matches}"
        ))
        .json_lines()
    };
    wait_until("the journal has both refusals", || {
        journal("BINAUTH_VERDICT=denied")
            .iter()
            .any(|entry| entry["BINAUTH_PATH"] == odd)
    });
    let [entry] = &journal(&format!("BINAUTH_PATH={path}"))[..] else {
        panic!("not one entry")
    };
    assert!(
        entry["BINAUTH_REASON"] == "not-enrolled"
            && entry["BINAUTH_SHA256"] == sha256
            && entry["BINAUTH_AUID"] == "1000",
        "{entry}"
    );
    assert_eq!(entry["MESSAGE_ID"], "5f1c0b7de3a94c6f8b2a41d9e7c36a10");
    assert_eq!(
        journal("BINAUTH_COMMENT=approved")[0]["BINAUTH_AUID"],
        "1000"
    );
}

pub(super) fn a_stuck_auditd_holds_nothing_up() {
    let directory = enter_test_directory();
    let _afterwards =
        Afterwards("pkill -CONT -x auditd; auditctl -b 8192 --backlog_wait_time 60000");
    // Other senders then lose their records, and do not wait either.
    sh("auditctl -b 1 --backlog_wait_time 0; pkill -STOP -x auditd");
    for number in 0..400 {
        assert_refused(SCRIPT.unenrolled(format!("b{number}")));
    }
    assert_runs(PROGRAM.enrolled("a"));
    event_for(&format!("{directory}/b399"), "exec");
    assert!(status()["enforcing"] == true);
    sh("pkill -CONT -x auditd; auditctl -b 8192");
    record_with("-m ANOM_EXEC", &format!("{directory}/b399"));
}
