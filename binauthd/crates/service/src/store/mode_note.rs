//! A note of the stored mode, for when the store cannot be opened or binauthd cannot start. It lies
//! beside the store and beside the key, so that losing either leaves it. The store overrules it.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use binauth_host::files;
use binauth_policy::ModeSetting;
use serde::{Deserialize, Serialize};

use super::StorePaths;

const NAME: &str = "mode.json";
const MAX_LEN: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Note {
    /// The policy's serial when the note was written. Of two notes that differ, the later counts.
    serial: u64,
    #[serde(flatten)]
    setting: ModeSetting,
}

impl Note {
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&files::read_trusted(path, MAX_LEN).ok()?).ok()
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        files::replace(path, |file| {
            writeln!(file, "{}", serde_json::to_string(self)?)
        })
    }
}

impl StorePaths {
    fn notes(&self) -> [PathBuf; 2] {
        [&self.directory, &self.key].map(|path| path.with_file_name(NAME))
    }

    fn latest_note(&self) -> Option<Note> {
        let notes = self.notes().map(|path| Note::read(&path));
        notes.into_iter().flatten().max_by_key(|note| note.serial)
    }

    pub fn noted_mode(&self) -> Option<ModeSetting> {
        self.latest_note().map(|note| note.setting)
    }

    /// Sets the mode of a host whose store cannot be changed, until that store opens again.
    pub(crate) fn note_mode(&self, setting: ModeSetting) -> io::Result<()> {
        let serial = self
            .latest_note()
            .map_or(0, |note| note.serial.saturating_add(1));
        let [first, second] = self
            .notes()
            .map(|path| Note { serial, setting }.write(&path));
        first.or(second)
    }

    pub fn forget_mode(&self) {
        for path in self.notes() {
            let _ = files::remove(&path);
        }
    }

    pub(super) fn note_stored_mode(&self, serial: u64, setting: ModeSetting) {
        let is_right = |note: Note| note.setting == setting && note.serial <= serial;
        for path in self.notes() {
            if !Note::read(&path).is_some_and(is_right)
                && let Err(error) = (Note { serial, setting }).write(&path)
            {
                // On a full disk, no note is better than a wrong one.
                let _ = files::remove(&path);
                tracing::warn!("cannot write {}: {error}", path.display());
            }
        }
    }
}
