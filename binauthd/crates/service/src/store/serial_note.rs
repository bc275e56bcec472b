//! Notes of the latest serial, kept apart from the store. A store that is behind one has lost
//! changes, which the notes then remember until the administrator accepts the loss.

use std::{
    fmt,
    fs::{self, File},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::PathBuf,
};

use binauth_policy::text::counted;

use super::StorePaths;

const NAME: &str = "serial";

/// The serial that the store was found at, and the one that it had reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loss {
    stored: u64,
    reached: u64,
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stored, reached } = *self;
        let count = counted((reached - stored) as usize, "change");
        write!(
            out,
            "the store has lost {count}: it went back from serial {reached} to {stored}, so what was revoked \
             may run again. Repeat what is missing, and then run `binauth init --accept-store`"
        )
    }
}

impl StorePaths {
    /// Beside the store, beside the key and under /run, so that one is likely to be left.
    fn serial_notes(&self) -> [PathBuf; 3] {
        [&self.directory, &self.key, &self.scratch].map(|path| path.with_file_name(NAME))
    }

    /// Each note's serial, and the loss that it remembers.
    fn noted_serials(&self) -> impl Iterator<Item = (u64, Option<Loss>)> {
        self.serial_notes().into_iter().filter_map(|path| {
            let text = fs::read_to_string(path).ok()?;
            let numbers: Vec<u64> = text
                .split_whitespace()
                .map(str::parse)
                .collect::<Result<_, _>>()
                .ok()?;
            let [serial, stored, reached] = numbers.try_into().ok()?;
            Some((
                serial,
                (reached > stored).then_some(Loss { stored, reached }),
            ))
        })
    }

    pub fn noted_loss(&self) -> Option<Loss> {
        self.noted_serials().find_map(|(_, loss)| loss)
    }

    /// What a store at this serial has lost, now or earlier.
    pub(super) fn loss_at(&self, stored: u64) -> Option<Loss> {
        let reached = self.noted_serials().map(|(serial, _)| serial).max()?;
        if reached > stored {
            Some(Loss { stored, reached })
        } else {
            self.noted_loss()
        }
    }

    /// Only for a serial that is already stored, so that no note runs ahead. A note that lags does
    /// no harm, so none is synced and a failure is ignored.
    pub(super) fn note_serial(&self, serial: u64, loss: Option<Loss>) {
        let Loss { stored, reached } = loss.unwrap_or(Loss {
            stored: 0,
            reached: 0,
        });
        // Of one length and written in place, so that it needs no free space.
        let line = format!("{serial:20} {stored:20} {reached:20}\n");
        for path in self.serial_notes() {
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(path);
            let _ = file.and_then(|file| file.write_all_at(line.as_bytes(), 0));
        }
    }
}
