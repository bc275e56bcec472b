//! A TPM for unit tests, which never touch the machine's own.

use std::path::PathBuf;

use xtask::guest::Swtpm;

use super::{Command, OWNER, Tpm, wire::Fields};

pub struct Emulator {
    _process: Swtpm,
    pub device: PathBuf,
    _state: tempfile::TempDir,
}

impl Emulator {
    pub fn start() -> Self {
        Self::with_state(tempfile::tempdir().unwrap())
    }

    pub fn with_state(state: tempfile::TempDir) -> Self {
        let process = Swtpm::standalone(state.path()).unwrap();
        Self {
            device: process.socket(),
            _process: process,
            _state: state,
        }
    }

    /// It serves one connection at a time.
    pub fn open(&self) -> Tpm {
        Tpm::open(&self.device).unwrap()
    }

    pub fn set_owner_password(&self) {
        let (change, password) = (Command("HierarchyChangeAuth", 0x129), b"secret");
        self.open()
            .run(change, &[OWNER], Fields::new().sized(password))
            .unwrap();
    }
}
