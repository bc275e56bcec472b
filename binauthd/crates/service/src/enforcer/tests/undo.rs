//! `undo` takes back what someone asked for, never what the daemon did by itself.

use binauth_policy::{Record, State as RecordState};

use super::*;
use crate::history::Initiator;

#[test]
fn an_upgrade_can_be_undone_after_a_boot_has_dropped_its_retired_record() {
    let mut host = TestHost::new();
    let before = host.items();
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

    let summary = host.submit(Action::Undo(None)).unwrap();
    assert_eq!((summary.added, summary.removed), (1, 1));
    assert_eq!(host.items(), before);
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
    host.submit(Action::Undo(None)).unwrap();
    assert!(host.has("/opt/old") && host.has("/opt/b"));
}

#[test]
fn a_sealed_host_can_undo_once_it_is_unsealed() {
    let mut host = TestHost::new();
    host.submit(enroll("/opt/b", "B")).unwrap();
    host.reload(SEALED).unwrap();
    assert!(matches!(
        refusal(host.submit(Action::Undo(None))),
        Refusal::Sealed
    ));
    host.unseal(60).unwrap();
    host.submit(Action::Undo(None)).unwrap();
    assert!(!host.has("/opt/b"));
    // A second undo takes the first back.
    host.submit(Action::Undo(None)).unwrap();
    assert!(host.has("/opt/b") && !host.state().is_sealed(host.now));
    host.assert_in_step();
}

fn undo(host: &mut TestHost, serial: u64) -> Result<Summary, String> {
    host.submit(Action::Undo(Some(serial)))
        .map_err(|error| error.to_string())
}

#[test]
fn a_bare_undo_passes_over_package_managers_and_modes() {
    let mut host = TestHost::new();
    assert!(!host.submit(Action::Undo(None)).unwrap().changed);
    let own = host.submit(enroll("/opt/b", "B")).unwrap().serial;
    let by_apt = by_root(
        enroll("/opt/c", "C"),
        Options::by(Initiator::PackageManager),
    );
    host.change(by_apt).unwrap();
    host.submit(set_mode(Mode::Audit, None)).unwrap();
    assert_eq!(host.submit(Action::Undo(None)).unwrap().undoes, Some(own));
    assert!(!host.has("/opt/b") && host.has("/opt/c") && !host.state().enforces(host.now));
    host.assert_in_step();
}

#[test]
fn a_serial_is_taken_back_alone_unless_a_later_change_stands_in_the_way() {
    let mut host = TestHost::new();
    let before = host.items();
    let [first, other, second] = [("/opt/a", "1"), ("/opt/b", "B"), ("/opt/a", "2")]
        .map(|(path, content)| host.submit(enroll(path, content)).unwrap().serial);
    let conflict = undo(&mut host, first).unwrap_err();
    assert!(
        conflict.contains(&format!("change {second} has changed /opt/a")),
        "{conflict}"
    );
    undo(&mut host, other).unwrap();
    assert!(
        !host.has("/opt/b")
            && host
                .policy()
                .records()
                .any(|it| *it == record("/opt/a", "2"))
    );
    undo(&mut host, second).unwrap();
    undo(&mut host, first).unwrap();
    assert_eq!(host.items(), before);
    host.assert_in_step();

    assert!(
        undo(&mut host, first)
            .unwrap_err()
            .contains("cannot be taken back")
    );
    assert!(undo(&mut host, 999).unwrap_err().contains("no change 999"));
    let mode = host.submit(set_mode(Mode::Audit, None)).unwrap().serial;
    assert!(undo(&mut host, mode).unwrap_err().contains("binauth mode"));
}
