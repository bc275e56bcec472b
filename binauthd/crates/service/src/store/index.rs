//! The copy of the policy in sled. The only user of sled.
//!
//! Each item is a key whose value is its HMAC. Those miss a deletion, so a seal covers the serial
//! and the XOR of a second, never stored, HMAC of every item.

use std::{
    fs::{self, File},
    io, panic,
    path::{Path, PathBuf},
};

use binauth_host::files;
use binauth_policy::{Item, Policy};
use walkdir::WalkDir;

use super::{
    FORMAT_VERSION, Fault,
    codec::{Decoder, encode},
    key::{Key, Mac, Purpose},
};

/// Sorts before every item.
const SEAL: &[u8] = b"\0seal";
/// Exists while sled opens or verifies a directory. sled can panic or abort on damaged files, and this outlives
/// an abort, so that the next start does not try again.
const OPENING: &str = "opening";

pub(super) struct Index {
    path: PathBuf,
    db: sled::Db,
    /// Known once the items have been verified.
    members: Option<Mac>,
    pub(super) serial: u64,
    /// The last field, so that it is dropped, and its files removed, after sled has closed them.
    duplicate: Option<Duplicate>,
}

/// A directory that is removed after use.
struct Duplicate(PathBuf);

impl Drop for Duplicate {
    fn drop(&mut self) {
        let _ = files::remove(&self.0);
    }
}

impl From<sled::Error> for Fault {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) if error.raw_os_error().is_some() => Self::Io(error),
            // sled's own messages are debug dumps.
            sled::Error::Io(error) => Self::Io(error.kind().into()),
            _ => Self::Altered,
        }
    }
}

/// sled's lock outlasts a closed copy while one of its threads, or a child that is being started,
/// still has the file. Opening then would fail, and pass for damage.
pub(super) fn await_release(database: &Path) {
    let Ok(file) = File::open(database) else {
        return;
    };
    for _ in 0..200 {
        if file.try_lock().is_ok() {
            return drop(file.unlock());
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

/// Runs something that reads the files at `path`, which may be damaged.
fn guarded<T>(path: &Path, read: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    let marker = path.join(OPENING);
    if marker.exists() {
        return Err(Fault::Altered);
    }
    File::create(&marker)?;
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(read));
    fs::remove_file(&marker)?;
    outcome.unwrap_or(Err(Fault::Altered))
}

impl Index {
    fn attach(path: &Path) -> io::Result<Self> {
        await_release(&path.join("db"));
        let config = sled::Config::new()
            .path(path)
            .cache_capacity(1 << 20)
            .flush_every_ms(None);
        Ok(Self {
            path: path.into(),
            db: config.open()?,
            members: Some(Mac::default()),
            serial: 0,
            duplicate: None,
        })
    }

    pub(super) fn write(path: &Path, key: &Key, policy: &Policy) -> io::Result<Self> {
        files::remove(path)?;
        let mut index = Self::attach(path)?;
        index.update(key, policy.serial, [], &policy.items)?;
        // sled syncs neither its other files nor its directory.
        rustix::fs::syncfs(File::open(path)?)?;
        Ok(index)
    }

    /// Opens the copy and checks every HMAC.
    pub(super) fn open(path: &Path, key: &Key) -> Result<Self, Fault> {
        let mut index = Self::open_unverified(path)?;
        index.verify(key).map(|()| index)
    }

    /// Its serial is only a claim until [`Self::verify`] has passed.
    pub(super) fn open_unverified(path: &Path) -> Result<Self, Fault> {
        fs::metadata(path.join("db"))?;
        guarded(path, || {
            let index = Self::attach(path)?;
            let seal = index.db.get(SEAL)?.ok_or(Fault::Altered)?;
            let (version, rest) = seal.split_first_chunk().ok_or(Fault::Altered)?;
            Fault::check_version(u32::from_le_bytes(*version))?;
            let serial = u64::from_le_bytes(*rest.first_chunk().ok_or(Fault::Altered)?);
            let members = None;
            Ok(Self {
                members,
                serial,
                ..index
            })
        })
    }

    /// As [`Self::open`], on a duplicate in `scratch`. The outer error is that none could be made.
    pub(super) fn open_duplicate(
        path: &Path,
        scratch: &Path,
        key: &Key,
    ) -> io::Result<Result<Self, Fault>> {
        let duplicate = Duplicate(scratch.into());
        if scratch.join(OPENING).exists() {
            return Ok(Err(Fault::Altered));
        }
        files::remove(scratch)?;
        for entry in WalkDir::new(path) {
            let entry = entry?;
            let to = scratch.join(entry.path().strip_prefix(path).map_err(io::Error::other)?);
            if entry.file_type().is_dir() {
                files::create_private_dir(&to)?;
            } else if entry.file_type().is_file() && entry.file_name() != OPENING {
                fs::copy(entry.path(), to)?;
            }
        }
        Ok(Self::open(scratch, key).map(|index| Self {
            duplicate: Some(duplicate),
            ..index
        }))
    }

    pub(super) fn is_duplicate(&self) -> bool {
        self.duplicate.is_some()
    }

    /// Does nothing the second time.
    pub(super) fn verify(&mut self, key: &Key) -> Result<(), Fault> {
        if self.members.is_some() {
            return Ok(());
        }
        guarded(&self.path.clone(), || self.verify_items(key))
    }

    fn verify_items(&mut self, key: &Key) -> Result<(), Fault> {
        self.members = Some(Mac::default());
        for bytes in self.db.iter().keys() {
            let bytes = bytes?;
            // sled trims its cache only after many accesses, and iterating makes one for each page.
            // Without these lookups it keeps up to 16,384 pages, some 45 MiB.
            let mac = self.db.get(&bytes)?.ok_or(Fault::Altered)?;
            if bytes != SEAL && mac != self.toggle(key, &bytes) {
                return Err(Fault::Altered);
            }
        }
        let is_sealed = self
            .db
            .get(SEAL)?
            .is_some_and(|seal| seal == self.seal(key));
        is_sealed.then_some(()).ok_or(Fault::Altered)
    }

    /// The policy, for when the snapshot has lost it.
    pub(super) fn policy(&self) -> Result<Policy, Fault> {
        let mut decoder = Decoder::default();
        let stored = self
            .db
            .iter()
            .keys()
            .filter(|bytes| !matches!(bytes, Ok(bytes) if bytes == SEAL));
        let items = stored.map(|bytes| decoder.decode(&bytes?).ok_or(Fault::Altered));
        Ok(Policy {
            serial: self.serial,
            items: items.collect::<Result<_, _>>()?,
        })
    }

    /// Not atomic: a crash leaves the seal wrong, and the copy is then rebuilt.
    pub(super) fn update<'a>(
        &mut self,
        key: &Key,
        serial: u64,
        removed: impl IntoIterator<Item = &'a Item>,
        added: impl IntoIterator<Item = &'a Item>,
    ) -> io::Result<()> {
        for bytes in removed.into_iter().map(encode) {
            self.toggle(key, &bytes);
            self.db.remove(bytes)?;
        }
        for bytes in added.into_iter().map(encode) {
            let mac = self.toggle(key, &bytes);
            self.db.insert(bytes, &mac)?;
        }
        self.serial = serial;
        self.db.insert(SEAL, self.seal(key))?;
        self.db.flush()?;
        // sled's flush does not reach the disk.
        File::open(self.path.join("db"))?.sync_data()
    }

    /// Adds an item to the XOR of all items, or takes it out again, and gives the item's HMAC.
    fn toggle(&mut self, key: &Key, item: &[u8]) -> Mac {
        let mac = key.mac(Purpose::Item, item);
        let sums = self.members.iter_mut().flatten();
        for (sum, byte) in sums.zip(key.mac(Purpose::Membership, &mac)) {
            *sum ^= byte;
        }
        mac
    }

    fn seal(&self, key: &Key) -> Vec<u8> {
        let head = [
            &FORMAT_VERSION.to_le_bytes()[..],
            &self.serial.to_le_bytes(),
        ]
        .concat();
        let mac = key.mac(
            Purpose::Seal,
            &[&head[..], &self.members.unwrap_or_default()].concat(),
        );
        [&head[..], &mac].concat()
    }
}
