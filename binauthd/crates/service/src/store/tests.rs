use std::fs;

use binauth_policy::{
    Edit, Item, Mode, ModeSetting,
    testing::{policy, record},
};
use tempfile::TempDir;

use super::*;

/// A closed store whose last change revoked `/b`.
struct Fixture {
    home: TempDir,
    paths: StorePaths,
    policy: Policy,
    /// The snapshot as it was before the revocation.
    earlier_snapshot: Vec<u8>,
}

impl Fixture {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let paths = StorePaths {
            directory: home.path().join("store"),
            key: home.path().join("key/host.key"),
            tpm: home.path().join("no-tpm"),
            scratch: home.path().join("scratch"),
        };
        let mut policy = policy(&[("/a", "A"), ("/b", "B")]);
        let mut store = Store::create(paths.clone(), &policy).unwrap();
        let earlier_snapshot = fs::read(paths.snapshot()).unwrap();
        let revocation = policy.plan([Edit::Remove(record("/b", "B"))]).unwrap();
        store.commit(&mut policy, &revocation).unwrap();
        Self {
            home,
            paths,
            policy,
            earlier_snapshot,
        }
    }

    /// Opens the store, checks that the policy is whole, and gives the repairs.
    fn reopen(&self) -> Vec<String> {
        let (store, policy) = Store::open(self.paths.clone()).unwrap();
        assert_eq!(policy, self.policy);
        store.warnings().collect()
    }

    fn expect_repair_from(&self, source: &str) {
        let repairs = self.reopen();
        assert!(
            matches!(&repairs[..], [repair] if repair.ends_with(source)),
            "{repairs:?}"
        );
        assert_eq!(self.reopen(), [""; 0], "the repair should last");
    }

    fn edit_sled(&self, edit: impl FnOnce(&sled::Db)) {
        index::await_release(&self.paths.index().join("db"));
        let db = sled::Config::new()
            .path(self.paths.index())
            .flush_every_ms(None)
            .open()
            .unwrap();
        edit(&db);
        db.flush().unwrap();
    }

    fn edit_snapshot(&self, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.paths.snapshot()).unwrap();
        edit(&mut bytes);
        fs::write(self.paths.snapshot(), bytes).unwrap();
    }
}

fn stored(path: &str, content: &str) -> Vec<u8> {
    codec::encode(&Item::Record(record(path, content)))
}

#[test]
fn a_store_reopens_whole_and_for_one_user() {
    let fixture = Fixture::new();
    assert_eq!(fixture.reopen(), [""; 0]);
    let _first = Store::open(fixture.paths.clone()).unwrap();
    assert!(matches!(
        Store::open(fixture.paths.clone()),
        Err(StoreError::InUse)
    ));
}

#[test]
fn edits_of_sled_are_undone() {
    let fixture = Fixture::new();
    let genuine_mac = Key::read(&fixture.paths.key, &fixture.paths.tpm)
        .unwrap()
        .mac(key::Purpose::Item, &stored("/b", "B"));
    let edits: [&dyn Fn(&sled::Db); 4] = [
        &|db| drop(db.remove(stored("/a", "A")).unwrap().unwrap()),
        &|db| drop(db.insert(stored("/evil", "E"), &[0; 32]).unwrap()),
        // A revoked record, put back with the HMAC that it once had.
        &|db| drop(db.insert(stored("/b", "B"), &genuine_mac).unwrap()),
        &|db| {
            let mac = db.remove(stored("/a", "A")).unwrap().unwrap();
            db.insert(stored("/a", "E"), mac).unwrap();
        },
    ];
    for edit in edits {
        fixture.edit_sled(edit);
        fixture.expect_repair_from("the snapshot");
    }
    fs::write(fixture.paths.index().join("db"), [0xa5; 9000]).unwrap();
    fixture.expect_repair_from("the snapshot");
    fs::remove_dir_all(fixture.paths.index()).unwrap();
    fixture.expect_repair_from("the snapshot");
}

#[test]
fn edits_of_the_snapshot_are_undone() {
    let fixture = Fixture::new();
    fixture.edit_snapshot(|bytes| bytes.clone_from(&fixture.earlier_snapshot));
    fixture.expect_repair_from("the sled copy");
    fixture.edit_snapshot(|bytes| bytes[40] ^= 1);
    fixture.expect_repair_from("the sled copy");
    fs::remove_file(fixture.paths.snapshot()).unwrap();
    fixture.expect_repair_from("the sled copy");
}

#[test]
fn no_changed_byte_of_the_snapshot_passes() {
    let fixture = Fixture::new();
    let key = Key::read(&fixture.paths.key, &fixture.paths.tpm).unwrap();
    for index in 0..fs::metadata(fixture.paths.snapshot()).unwrap().len() as usize {
        fixture.edit_snapshot(|bytes| bytes[index] ^= 0x10);
        let read = Snapshot::read(&fixture.paths.snapshot(), &key);
        assert!(!matches!(read, Ok((_, _, Tail::Clean))), "byte {index}");
        fixture.edit_snapshot(|bytes| bytes[index] ^= 0x10);
    }
}

#[test]
fn a_torn_append_is_dropped() {
    let fixture = Fixture::new();
    fixture.edit_snapshot(|bytes| bytes.extend(b"\x03\0\0\0\0\0\0\0+\x40\0\0\0R"));
    assert_eq!(fixture.reopen(), [""; 0]);
}

#[test]
fn a_damaged_revocation_with_no_second_copy_opens_nothing() {
    let fixture = Fixture::new();
    fixture.edit_snapshot(|bytes| *bytes.last_mut().unwrap() ^= 1);
    fs::remove_dir_all(fixture.paths.index()).unwrap();
    assert!(matches!(
        Store::open(fixture.paths.clone()),
        Err(StoreError::Unusable { .. })
    ));
}

#[test]
fn compaction_keeps_the_policy() {
    let mut fixture = Fixture::new();
    let (mut store, mut policy) = Store::open(fixture.paths.clone()).unwrap();
    for round in 0..8 {
        let content = Some(round.to_string().repeat(300_000));
        let change = policy
            .plan([Edit::SetDocument {
                name: "large".into(),
                content,
            }])
            .unwrap();
        store.commit(&mut policy, &change).unwrap();
    }
    let enforce = policy.plan_mode(ModeSetting::lasting(Mode::Enforce));
    store.commit(&mut policy, &enforce).unwrap();
    drop(store);
    assert!(fs::metadata(fixture.paths.snapshot()).unwrap().len() < 2 << 20);
    fixture.policy = policy;
    assert_eq!(fixture.reopen(), [""; 0]);
}

#[test]
fn rekeying_survives_a_crash_before_the_key_is_renamed() {
    let fixture = Fixture::new();
    let old_key = fixture.home.path().join("old.key");
    fs::copy(&fixture.paths.key, &old_key).unwrap();
    Store::open(fixture.paths.clone())
        .unwrap()
        .0
        .rekey(&fixture.policy, KeyProtection::TpmIfPresent)
        .unwrap();
    assert_eq!(fixture.reopen(), [""; 0]);

    fs::rename(&fixture.paths.key, fixture.paths.next_key()).unwrap();
    fs::copy(&old_key, &fixture.paths.key).unwrap();
    assert_eq!(fixture.reopen(), [""; 0]);

    fs::copy(&old_key, &fixture.paths.key).unwrap();
    assert!(matches!(
        Store::open(fixture.paths.clone()),
        Err(StoreError::Unusable { .. })
    ));
}

#[test]
fn a_store_that_cannot_be_used_is_left_as_it_was() {
    let fixture = Fixture::new();
    let contents = || {
        let entries = walkdir::WalkDir::new(&fixture.paths.directory).sort_by_file_name();
        let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
        paths
            .map(|path| (fs::read(&path).ok(), path))
            .collect::<Vec<_>>()
    };
    fixture.edit_snapshot(|bytes| bytes[40] ^= 1);
    fs::write(fixture.paths.index().join("db"), [0xa5; 9000]).unwrap();
    let before = contents();
    assert!(matches!(
        Store::open(fixture.paths.clone()),
        Err(StoreError::Unusable { .. })
    ));
    assert_eq!(contents(), before);
    assert!(!fixture.paths.scratch.exists());
}

#[test]
fn a_snapshot_that_cannot_be_rebuilt_leaves_the_policy_in_force() {
    let mut fixture = Fixture::new();
    // Not even root can put a file in the place of a directory.
    fs::remove_file(fixture.paths.snapshot()).unwrap();
    fs::create_dir(fixture.paths.snapshot()).unwrap();
    let (mut store, mut policy) = Store::open(fixture.paths.clone()).unwrap();
    assert_eq!(policy, fixture.policy);
    assert!(store.warnings().any(|it| it.contains("cannot be written")));
    let delta = policy.plan([Edit::Add(record("/c", "C"))]).unwrap();
    assert!(store.commit(&mut policy, &delta).is_err());
    assert_eq!(policy, fixture.policy);

    fs::remove_dir(fixture.paths.snapshot()).unwrap();
    store.commit(&mut policy, &delta).unwrap();
    drop(store);
    fixture.policy = policy;
    assert_eq!(fixture.reopen(), [""; 0]);
}

#[test]
fn a_key_that_others_can_read_is_used_and_hidden() {
    use std::os::unix::fs::PermissionsExt;
    let fixture = Fixture::new();
    let chmod = |mode| fs::set_permissions(&fixture.paths.key, fs::Permissions::from_mode(mode));
    chmod(0o644).unwrap();
    fixture.expect_repair_from("run `binauth rekey`");
    // Whoever can write it could have forged the store.
    chmod(0o666).unwrap();
    assert!(matches!(
        Store::open(fixture.paths.clone()),
        Err(StoreError::Key { .. })
    ));
}

#[test]
fn the_mode_is_known_without_the_store_or_the_key() {
    let [audit, enforce] = [Mode::Audit, Mode::Enforce].map(ModeSetting::lasting);
    for lost in ["mode.json", "key"] {
        let fixture = Fixture::new();
        assert_eq!(fixture.paths.noted_mode(), Some(audit));
        let (mut store, mut policy) = Store::open(fixture.paths.clone()).unwrap();
        let delta = policy.plan_mode(enforce);
        store.commit(&mut policy, &delta).unwrap();
        files::remove(&fixture.home.path().join(lost)).unwrap();
        assert_eq!(fixture.paths.noted_mode(), Some(enforce));
        fixture.paths.note_mode(audit).unwrap();
        assert_eq!(fixture.paths.noted_mode(), Some(audit));
    }
}

#[test]
fn the_store_overrules_the_note_and_a_later_note_an_earlier() {
    let [audit, enforce] = [Mode::Audit, Mode::Enforce].map(ModeSetting::lasting);
    let fixture = Fixture::new();
    let beside_the_store = fixture.home.path().join("mode.json");
    let earlier = fs::read(&beside_the_store).unwrap();
    fixture.paths.note_mode(enforce).unwrap();
    fs::write(&beside_the_store, earlier).unwrap();
    assert_eq!(fixture.paths.noted_mode(), Some(enforce));
    fixture.reopen();
    assert_eq!(fixture.paths.noted_mode(), Some(audit));
}

#[test]
fn a_large_stores_second_copy_is_verified_before_the_first_change() {
    let Fixture {
        home: _home, paths, ..
    } = Fixture::new();
    let (mut store, mut policy) = Store::open(paths.clone()).unwrap();
    let files = (0..QUICKLY_VERIFIED).map(|number| Edit::Add(record(&format!("/{number}"), "")));
    let delta = policy.plan(files).unwrap();
    store.commit(&mut policy, &delta).unwrap();
    // Removing it twice leaves it in the seal.
    let lost = [Item::Record(record("/a", "A"))];
    let index = store.index.as_mut().unwrap();
    index
        .update(&paths.read_key().unwrap(), policy.serial, &lost, [])
        .unwrap();
    index
        .update(&paths.read_key().unwrap(), policy.serial, &lost, [])
        .unwrap();
    drop(store);

    let (mut store, mut policy) = Store::open(paths.clone()).unwrap();
    assert_eq!(store.warnings().count(), 0);
    let delta = policy.plan([Edit::Add(record("/c", "C"))]).unwrap();
    store.commit(&mut policy, &delta).unwrap();
    assert!(store.warnings().any(|it| it.contains("sled copy")));
    drop(store);
    fs::remove_file(paths.snapshot()).unwrap();
    assert!(Store::open(paths).unwrap().1 == policy);
}
