//! `undo` takes back what someone asked for, never what the daemon did by itself.

use binauth_policy::{Record, State as RecordState};

use super::*;

#[test]
fn an_upgrade_can_be_undone_after_a_boot_has_dropped_its_retired_record() {
    let mut host = TestHost::new();
    let before = host.policy().items;
    let retired = Record {
        state: RecordState::Retired,
        ..record("/opt/a", "A")
    };
    host.submit(Action::Edit(vec![
        Edit::Replace(record("/opt/a", "new")),
        Edit::Add(retired),
    ]))
    .unwrap();
    host.reboot();
    host.start().unwrap();
    assert_eq!(host.policy().record_count(), 2);
    // The store, too, must know the difference.
    host.start().unwrap();

    let summary = host.submit(Action::Undo).unwrap();
    assert_eq!((summary.added, summary.removed), (1, 1));
    assert_eq!(host.policy().items, before);
    host.assert_in_step();
}

#[test]
fn revoking_a_retired_record_is_no_housekeeping() {
    let mut host = TestHost::new();
    let retired = Record {
        state: RecordState::Retired,
        ..record("/opt/old", "O")
    };
    host.submit(Action::Edit(vec![
        Edit::Add(retired.clone()),
        Edit::Add(record("/opt/b", "B")),
    ]))
    .unwrap();
    host.submit(Action::Edit(vec![Edit::Remove(retired)]))
        .unwrap();
    host.start().unwrap();
    host.submit(Action::Undo).unwrap();
    assert!(host.has("/opt/old") && host.has("/opt/b"));
}

#[test]
fn a_sealed_host_can_undo_once_it_is_unsealed() {
    let mut host = TestHost::new();
    host.submit(enroll("/opt/b", "B")).unwrap();
    host.reload(SEALED).unwrap();
    assert!(matches!(
        refusal(host.submit(Action::Undo)),
        Refusal::Sealed
    ));
    host.unseal(60).unwrap();
    host.submit(Action::Undo).unwrap();
    assert!(!host.has("/opt/b"));
    // A second undo takes the first back.
    host.submit(Action::Undo).unwrap();
    assert!(host.has("/opt/b") && !host.state().is_sealed(host.now));
    host.assert_in_step();
}
