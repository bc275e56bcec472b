//! A TPM for unit tests, which never touch the machine's own.

use std::path::PathBuf;

use xtask::guest::Swtpm;

use super::Tpm;

pub(crate) struct Emulator {
    _process: Swtpm,
    pub(crate) device: PathBuf,
    _state: tempfile::TempDir,
}

impl Emulator {
    pub(crate) fn new() -> Self {
        let state = tempfile::tempdir().unwrap();
        let process = Swtpm::standalone(state.path()).unwrap();
        Self {
            device: process.socket(),
            _process: process,
            _state: state,
        }
    }

    /// It serves one connection at a time.
    pub(crate) fn open(&self) -> Tpm {
        Tpm::open(&self.device).unwrap()
    }
}
