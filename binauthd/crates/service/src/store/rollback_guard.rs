//! What the TPM remembers of the store, out of reach of whoever has only the disk: which key is
//! this host's, and how far its serial has counted. Without the first, a forger would simply bring
//! a key of their own.

use std::path::{Path, PathBuf};

use binauth_host::tpm::{Tpm, TpmError};

use super::{
    error::Mismatch,
    key::{Key, Mac, Purpose},
};

/// In the range that the TCG leaves to the TPM's owner.
const INDEX: u32 = 0x0180_b1a0;
/// The serial, and the marks of two keys, which differ while `rekey` is under way.
const LEN: u16 = 8 + 2 * size_of::<Mac>() as u16;

fn mark(key: &Key) -> Mac {
    key.mac(Purpose::RollbackGuard, &[])
}

/// Reads the index. One that is all zeros counts as absent: it is left so when it cannot be
/// removed.
fn recall(device: &Path) -> Result<Option<Vec<u8>>, TpmError> {
    let bytes = Tpm::ask(device, |tpm| tpm.recall(INDEX, LEN))?;
    Ok(bytes.filter(|bytes| bytes.iter().any(|&byte| byte != 0)))
}

pub(super) struct RollbackGuard {
    device: PathBuf,
    is_set: bool,
    pub(super) warning: Option<String>,
}

impl RollbackGuard {
    pub(super) fn unset(device: &Path) -> Self {
        Self {
            device: device.into(),
            is_set: false,
            warning: None,
        }
    }

    /// Fails if the TPM remembers another key, or a later serial.
    pub(super) fn check(&mut self, key: &Key, stored: u64) -> Result<(), Mismatch> {
        let remembered = match recall(&self.device) {
            Ok(Some(remembered)) => remembered,
            Ok(None) if key.is_sealed => return Err(Mismatch::Lost),
            Err(error) if key.is_sealed => return Err(Mismatch::Tpm(error)),
            Ok(None) | Err(TpmError::Absent) => return Ok(()),
            // A host that does not use its TPM must not depend on it.
            Err(error) => {
                self.warning = Some(Mismatch::Tpm(error).to_string());
                return Ok(());
            }
        };
        let (counted, marks) = remembered.split_first_chunk().ok_or(Mismatch::Lost)?;
        let (counted, marks) = (u64::from_be_bytes(*counted), marks.as_chunks().0);
        if !marks.contains(&mark(key)) {
            return Err(Mismatch::OtherKey);
        } else if stored < counted {
            return Err(Mismatch::RolledBack { stored, counted });
        }
        self.is_set = true;
        // A power cut came between the disk and the TPM.
        if stored > counted || marks != [mark(key); 2] {
            self.advance(key, stored);
        }
        Ok(())
    }

    /// Follows a change that is already durable, so a fault here is only reported.
    pub(super) fn advance(&mut self, key: &Key, serial: u64) {
        if self.is_set {
            self.warning = self.write([key, key], serial).err().map(|error| {
                let warning = format!("a roll-back of serial {serial} would go unseen: {error}");
                tracing::error!("{warning}");
                warning
            });
        }
    }

    /// Has the TPM accept both keys, so that a crash while one replaces the other does no harm.
    pub(super) fn admit(&mut self, old: &Key, new: &Key, serial: u64) -> Result<(), TpmError> {
        if new.is_sealed {
            self.write([old, new], serial)?;
        } else if self.is_set {
            // A failure is ignored, so that `rekey --no-tpm` works with a TPM that has just failed.
            let _ = self.write([old, new], serial);
        }
        Ok(())
    }

    /// Makes the TPM vouch for this key and serial if the key is sealed, and else for nothing.
    pub(super) fn reset(&mut self, key: &Key, serial: u64) -> Result<(), TpmError> {
        if key.is_sealed {
            self.write([key, key], serial)?;
        } else if let Ok(Some(_)) = recall(&self.device) {
            let tpm = Tpm::open(&self.device)?;
            // Removing it takes the owner's password, if one has been set since.
            tpm.forget(INDEX)
                .or_else(|_| tpm.remember(INDEX, &[0; LEN as usize]))?;
        }
        (self.is_set, self.warning) = (key.is_sealed, None);
        Ok(())
    }

    fn write(&mut self, keys: [&Key; 2], serial: u64) -> Result<(), TpmError> {
        let bytes = [&serial.to_be_bytes(), keys.map(mark).as_flattened()].concat();
        Tpm::open(&self.device)?.remember(INDEX, &bytes)?;
        self.is_set = true;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use binauth_host::tpm::emulator::Emulator;
    use binauth_policy::{
        Edit, Policy,
        testing::{policy, record},
    };

    use super::*;
    use crate::store::{KeyProtection, Store, StoreError, StorePaths};

    struct Host {
        home: tempfile::TempDir,
        paths: StorePaths,
    }

    impl Host {
        fn new(tpm: &Path) -> Self {
            let home = tempfile::tempdir().unwrap();
            let paths = StorePaths {
                directory: home.path().join("now/store"),
                key: home.path().join("now/key/host.key"),
                tpm: tpm.into(),
                scratch: home.path().join("scratch"),
            };
            Store::create(paths.clone(), &policy(&[("/a", "A")])).unwrap();
            Self { home, paths }
        }

        fn open(&self) -> Result<(Store, Policy), StoreError> {
            Store::open(self.paths.clone())
        }

        fn revoke(&self) {
            let (mut store, mut policy) = self.open().unwrap();
            let delta = policy.plan([Edit::Remove(record("/a", "A"))]).unwrap();
            store.commit(&mut policy, &delta).unwrap();
        }

        fn copy(&self, from: &str, to: &str) {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-ec", &format!("rm -rf {to}; cp -a {from} {to}")]);
            assert!(shell.current_dir(&self.home).status().unwrap().success());
        }

        #[track_caller]
        fn assert_refused(&self, cause: &str) {
            let message = self.open().map(drop).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_roll_back_is_refused_until_it_is_accepted() {
        let tpm = Emulator::start();
        let host = Host::new(&tpm.device);
        host.copy("now", "old");
        host.revoke();
        assert!(host.open().unwrap().0.is_key_sealed());
        host.copy("old", "now");
        host.assert_refused("rolled back: its serial is 1, and the TPM counted 2");
        Store::accept(host.paths.clone()).unwrap();
        assert_eq!(host.open().unwrap().1.record_count(), 1);
        tpm.open().forget(INDEX).unwrap();
        host.assert_refused("lost its count");
    }

    #[test]
    fn a_store_that_was_rolled_back_is_not_mended_over_its_newer_copy() {
        let tpm = Emulator::start();
        let host = Host::new(&tpm.device);
        host.copy("now", "old");
        host.revoke();
        let snapshot = host.paths.snapshot();
        let mut damaged = fs::read(&snapshot).unwrap();
        damaged[40] ^= 1;
        fs::write(&snapshot, &damaged).unwrap();
        host.copy("old/store/sled", "now/store/sled");
        host.assert_refused("rolled back");
        assert_eq!(fs::read(&snapshot).unwrap(), damaged);
    }

    #[test]
    fn a_disk_is_of_no_use_without_its_tpm() {
        let (tpm, other) = (Emulator::start(), Emulator::start());
        let mut host = Host::new(&tpm.device);
        host.open().unwrap();
        host.paths.tpm = other.device.clone();
        host.assert_refused("from another TPM");
        assert!(host.open().is_err_and(|error| !error.awaits_tpm()));
        host.paths.tpm = "/nonexistent".into();
        host.assert_refused("no TPM");
        assert!(host.open().is_err_and(|error| error.awaits_tpm()));
    }

    #[test]
    fn a_store_with_a_key_of_its_own_is_refused() {
        let tpm = Emulator::start();
        let mut forged = Host::new("/nonexistent".as_ref());
        forged.paths.tpm = tpm.device.clone();
        assert!(!forged.open().unwrap().0.is_key_sealed());
        Host::new(&tpm.device);
        forged.assert_refused("host key was replaced");
    }

    #[test]
    fn rekey_leaves_the_tpm_and_returns_to_it() {
        let tpm = Emulator::start();
        let host = Host::new(&tpm.device);
        for (protection, is_sealed) in [
            (KeyProtection::FileOnly, false),
            (KeyProtection::TpmIfPresent, true),
        ] {
            let (mut store, policy) = host.open().unwrap();
            store.rekey(&policy, protection).unwrap();
            drop(store);
            assert_eq!(host.open().unwrap().0.is_key_sealed(), is_sealed);
            assert_eq!(tpm.open().recall(INDEX, LEN).unwrap().is_some(), is_sealed);
            assert_eq!(fs::read(&host.paths.key).unwrap().len() > 32, is_sealed);
        }
    }

    #[test]
    fn a_change_that_the_tpm_missed_is_counted_later() {
        let tpm = Emulator::start();
        let host = Host::new(&tpm.device);
        host.copy("now", "old");
        let (mut store, mut policy) = host.open().unwrap();
        store.guard.device = "/nonexistent".into();
        let delta = policy.plan([Edit::Add(record("/b", "B"))]).unwrap();
        store.commit(&mut policy, &delta).unwrap();
        assert_eq!(store.warnings().count(), 1);
        drop(store);
        assert_eq!(host.open().unwrap().0.warnings().count(), 0);
        host.copy("old", "now");
        host.assert_refused("rolled back");
    }

    #[test]
    fn a_host_can_be_set_up_again_after_its_tpm_gained_a_password() {
        let tpm = Emulator::start();
        let host = Host::new(&tpm.device);
        tpm.set_owner_password();
        host.assert_refused("wants a password");
        let (store, _) = Host::new(&tpm.device).open().unwrap();
        assert!(!store.is_key_sealed());
    }

    #[test]
    fn a_broken_tpm_leaves_a_new_store_usable_and_says_so() {
        let host = Host::new("/dev/null".as_ref());
        let (mut store, policy) = host.open().unwrap();
        assert_eq!(store.warnings().count(), 1);
        assert!(store.rekey(&policy, KeyProtection::TpmIfPresent).is_err());
        drop(store);
        host.revoke();
    }
}
