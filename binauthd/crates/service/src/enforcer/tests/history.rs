//! Every change leaves one entry, which outlasts whatever happens to the store.

use super::*;
use crate::{
    history::{self, Act, Entry, History, Initiator, Line},
    store::KeyProtection,
};

impl TestHost {
    fn history(&self) -> History {
        History::beside(&self.paths())
    }

    /// Each entry, with whether it is verified. The chain must be whole.
    #[track_caller]
    fn entries(&self) -> Vec<(Entry, bool)> {
        let history = self.history();
        let reading = history.read(Head::of(&self.policy())).unwrap();
        assert!(!reading.is_broken);
        reading
            .changes
            .into_iter()
            .map(|kept| (kept.entry, kept.is_verified))
            .collect()
    }

    /// There is a verified entry for each serial since the first change.
    #[track_caller]
    pub(super) fn assert_history_whole(&self) {
        let entries = self.entries();
        let verified = entries
            .iter()
            .filter(|(entry, is_verified)| *is_verified && !entry.restored);
        let serials: Vec<_> = verified.map(|(entry, _)| entry.serial).collect();
        assert!(
            serials.iter().copied().eq(3..=self.policy().serial),
            "{serials:?}"
        );
    }

    fn history_file(&self, number: u64) -> PathBuf {
        self.home.path().join(format!("history/{number:010}"))
    }
}

fn commented(text: &str) -> Options {
    Options {
        comment: Some(text.into()),
        ..Options::default()
    }
}

#[test]
fn each_kind_of_change_says_who_made_it_and_why() {
    let mut host = TestHost::new();
    let actor = Actor {
        uid: 0,
        auid: Some(1000),
        session: Some(3),
        command: "binauth enroll".into(),
    };
    let comment = "ticket 7\n\u{1b}[2J\"";
    host.change(Change::new(
        enroll("/opt/a", "new"),
        commented(comment),
        actor.clone(),
    ))
    .unwrap();
    assert!(!host.submit(enroll("/opt/a", "new")).unwrap().changed);
    host.change(by_root(
        enroll("/opt/b", "B"),
        Options {
            dry_run: true,
            ..Options::default()
        },
    ))
    .unwrap();
    host.submit(set_mode(Mode::Audit, Some(10))).unwrap();
    host.wait(10);
    host.refresh();
    host.reload("cache = false").unwrap();
    host.submit(bundle(serial(1), 0)).unwrap();
    let (rekey, now) = (by_root(Action::NoteRekey, Options::default()), host.now);
    host.enforcer()
        .rekey(KeyProtection::FileOnly, rekey, now)
        .unwrap();
    host.reboot();
    host.start().unwrap();

    host.assert_history_whole();
    let entries: Vec<_> = host
        .entries()
        .into_iter()
        .skip(1)
        .map(|(entry, _)| entry)
        .collect();
    let [edit, pause, end, reload, bundle, rekey] = &entries[..] else {
        panic!("{entries:?}")
    };
    assert_eq!(
        (
            &edit.actor,
            edit.comment.as_deref(),
            edit.added,
            edit.removed
        ),
        (&actor, Some(comment), 1, 1)
    );
    assert_eq!(
        (pause.mode, pause.until),
        (Some(Mode::Audit), Some(end.time))
    );
    assert_eq!((end.by, end.mode), (Initiator::Timer, Some(Mode::Enforce)));
    assert_eq!(reload.settings, ["cache = false"]);
    assert_eq!(
        (bundle.action, bundle.added, rekey.action),
        (Act::Bundle, 2, Act::Rekey)
    );
    let history = host.history();
    let reading = history.read(Head::of(&host.policy())).unwrap();
    assert_eq!(reading.behind(&record("/opt/a", "new")), Some(edit));
    assert_eq!(reading.behind(&record("/opt/b", "new")), None);
}

#[test]
fn a_comment_can_be_required_of_people_only() {
    let mut host = TestHost::new();
    host.reload("history.require_comment = true").unwrap();
    for action in [
        enroll("/opt/b", "B"),
        set_mode(Mode::Audit, None),
        reload(""),
    ] {
        assert!(matches!(
            refusal(host.submit(action)),
            Refusal::NeedsComment
        ));
    }
    assert!(!host.submit(enroll("/opt/a", "A")).unwrap().changed);
    host.change(by_root(enroll("/opt/b", "B"), commented("why")))
        .unwrap();
    host.change(by_root(
        enroll("/opt/c", "C"),
        Options::by(Initiator::PackageManager),
    ))
    .unwrap();
    assert!(host.has("/opt/b") && host.has("/opt/c"));
}

#[test]
fn no_change_to_its_files_goes_unnoticed() {
    let mut host = TestHost::new();
    for content in ["1", "2"] {
        host.change(by_root(enroll("/opt/b", content), commented("why")))
            .unwrap();
    }
    let (history, head) = (host.history(), Head::of(&host.policy()));
    let is_sound = || {
        let reading = history.read(head.clone()).unwrap();
        let has_steps = |kept| reading.steps(kept, b"absent").is_ok();
        !reading.is_broken && reading.changes.iter().all(has_steps)
    };
    for path in (1..=3).map(|number| host.history_file(number)) {
        let bytes = fs::read(&path).unwrap();
        for index in (0..bytes.len()).step_by(7) {
            let mut altered = bytes.clone();
            altered[index] ^= 1;
            fs::write(&path, altered).unwrap();
            assert!(!is_sound(), "byte {index} of {path:?}");
        }
        fs::write(
            &path,
            bytes.split_inclusive(|&byte| byte == b'\n').next().unwrap(),
        )
        .unwrap();
        assert!(!is_sound(), "cut {path:?}");
        fs::remove_file(&path).unwrap();
        assert!(!is_sound(), "without {path:?}");
        fs::write(&path, bytes).unwrap();
        assert!(is_sound());
    }
}

#[test]
fn a_crash_on_either_side_of_the_store_leaves_entry_and_change_together() {
    let mut host = TestHost::new();
    host.with_broken_store(|host| host.submit(enroll("/opt/never", "N")))
        .unwrap_err();
    host.assert_history_whole();
    host.submit(enroll("/opt/b", "B")).unwrap();
    fs::rename(
        host.history_file(2),
        host.home.path().join("history/pending"),
    )
    .unwrap();
    host.start().unwrap();
    host.assert_history_whole();
    host.submit(Action::Undo(None)).unwrap();
    host.assert_history_whole();
    assert!(!host.has("/opt/b"));
}

#[test]
fn an_urgent_change_is_kept_in_the_store_until_the_history_has_room() {
    let mut host = TestHost::new();
    let obstacle = host.home.path().join("history/pending");
    fs::create_dir(&obstacle).unwrap();
    host.submit(enroll("/opt/b", "B")).unwrap_err();
    host.submit(revoke(("/opt/a", "A"))).unwrap();
    host.submit(set_mode(Mode::Audit, None)).unwrap();
    host.reboot();
    host.start().unwrap();
    host.assert_history_whole();
    fs::remove_dir(obstacle).unwrap();
    host.submit(Action::Undo(None)).unwrap();
    host.assert_history_whole();
    assert!(host.has("/opt/a") && (1..=4).all(|number| host.history_file(number).exists()));
}

#[test]
fn it_outlasts_a_rolled_back_store_and_a_new_one() {
    let mut host = TestHost::new();
    let earlier = fs::read(host.snapshot()).unwrap();
    host.change(by_root(enroll("/opt/b", "B"), commented("lost")))
        .unwrap();
    host.enforcer = None;
    fs::write(host.snapshot(), earlier).unwrap();
    fs::remove_dir_all(host.paths().directory.join("sled")).unwrap();
    host.start().unwrap();
    host.change(by_root(enroll("/opt/c", "C"), commented("kept")))
        .unwrap();
    let comments = |host: &TestHost| {
        let entries = host.entries().into_iter();
        entries
            .filter_map(|(entry, is_verified)| Some(format!("{} {is_verified}", entry.comment?)))
            .collect::<Vec<_>>()
    };
    assert_eq!(comments(&host), ["lost false", "kept true"]);

    host.enforcer = None;
    fs::remove_dir_all(host.paths().directory).unwrap();
    drop(history::create_store(host.paths(), policy(&[SHELL]), Some("afresh".into())).unwrap());
    host.start().unwrap();
    assert_eq!(comments(&host), ["lost false", "kept false", "afresh true"]);
}

#[test]
fn a_backup_brings_the_changes_that_the_host_lacks() {
    let [mut old, mut new] = [TestHost::new(), TestHost::new()];
    old.wait(1);
    old.change(by_root(enroll("/opt/b", "B"), commented("on the old host")))
        .unwrap();
    let history = old.history();
    let reading = history.read(Head::of(&old.policy())).unwrap();
    let lines = reading.changes.iter().flat_map(|kept| {
        let steps = reading
            .steps(kept, b"")
            .unwrap()
            .unwrap()
            .into_iter()
            .map(Line::Step);
        [Line::Change {
            entry: kept.entry.clone(),
            verified: false,
        }]
        .into_iter()
        .chain(steps)
    });
    let lines: Vec<_> = lines.collect();
    for is_new in [true, false] {
        let same_policy = Action::Restore(new.policy().items, lines.clone());
        assert_eq!(new.submit(same_policy).unwrap().changed, is_new);
    }
    new.assert_history_whole();
    let restored: Vec<_> = new
        .entries()
        .into_iter()
        .filter(|(entry, _)| entry.restored)
        .collect();
    assert!(
        matches!(&restored[..], [(entry, false)] if entry.comment.as_deref() == Some("on the old host"))
    );
}

#[test]
fn past_its_bounds_it_drops_the_files_of_old_changes_and_then_the_changes() {
    let mut host = TestHost::new();
    for content in ["1", "2", "3", "4"] {
        host.submit(enroll("/opt/b", content)).unwrap();
    }
    let mut history = host.history();
    (history.max_changes, history.max_bytes) = (3, 1);
    let head = Head::of(&host.policy());
    history.trim(head.as_ref().unwrap()).unwrap();
    let reading = history.read(head).unwrap();
    assert!(!reading.is_broken && reading.changes.iter().all(|kept| kept.is_verified));
    let has_steps = reading
        .changes
        .iter()
        .map(|kept| reading.steps(kept, b"").unwrap().is_some());
    assert_eq!(has_steps.collect::<Vec<_>>(), [false, false, true]);
    let error = reading
        .to_undo(Some(host.policy().serial - 1), &HEAD)
        .unwrap_err();
    assert!(
        error.to_string().contains("no longer has the files"),
        "{error}"
    );
}
