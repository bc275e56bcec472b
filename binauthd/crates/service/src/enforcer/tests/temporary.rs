//! Records that end by themselves.

use binauth_policy::{Record, Scope};

use super::*;

fn allow_for(host: &TestHost, (path, content): (&str, &str), seconds: i64) -> Action {
    let until = Some(host.now.wall + SignedDuration::from_secs(seconds));
    let scope = Some(
        Scope {
            until,
            ..Scope::default()
        }
        .into(),
    );
    Action::Edit(vec![Edit::Replace(Record {
        scope,
        ..record(path, content)
    })])
}

#[test]
fn each_ends_at_its_own_time_across_a_reboot_and_under_the_seal() {
    let mut host = TestHost::new();
    let before = host.policy().record_count();
    for (file, seconds) in [
        (("/opt/b", "B"), 40),
        (("/opt/c", "C"), 100),
        (("/opt/a", "other"), 100),
    ] {
        host.submit(allow_for(&host, file, seconds)).unwrap();
    }
    host.reload(SEALED).unwrap();
    for (seconds, left) in [(39, 3), (1, 2), (59, 2), (1, 0)] {
        host.reboot();
        host.start().unwrap();
        host.wait(seconds);
        host.refresh();
        assert_eq!(
            (host.state().temporary.count, host.policy().record_count()),
            (left, before + left)
        );
        host.assert_in_step();
    }
    assert!(host.has("/opt/a"));
}

#[test]
fn neither_setting_the_clock_back_nor_a_full_disk_prolongs_one() {
    let mut host = TestHost::new();
    host.submit(allow_for(&host, ("/opt/b", "B"), 40)).unwrap();
    host.now.wall -= SignedDuration::from_hours(1);
    host.wait(40);
    host.with_broken_store(TestHost::refresh);
    assert!(!host.has("/opt/b"));
}

#[test]
fn logging_in_may_not_rest_on_one() {
    let mut host = TestHost::new();
    host.submit(allow_for(&host, SHELL, 40)).unwrap();
    assert!(matches!(
        refusal(host.submit(revoke(SHELL))),
        Refusal::LockOut(_)
    ));
}
