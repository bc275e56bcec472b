//! The history's files, which are named by number, and the bound on them.

use std::{
    fs::{self, File},
    io::{self, BufReader, Write},
    path::PathBuf,
};

use binauth_host::files;

use super::{file, head::Head};
use crate::store::StorePaths;

/// Earlier changes are dropped.
const MAX_CHANGES: u64 = 20_000;
/// Past this, the earliest changes keep only their headers.
const MAX_BYTES: u64 = 128 << 20;

#[derive(Clone)]
pub(crate) struct History {
    pub(super) directory: PathBuf,
    pub(crate) max_changes: u64,
    pub(crate) max_bytes: u64,
}

impl History {
    pub(crate) fn beside(store: &StorePaths) -> Self {
        Self {
            directory: store.history(),
            max_changes: MAX_CHANGES,
            max_bytes: MAX_BYTES,
        }
    }

    pub(super) fn path(&self, number: u64) -> PathBuf {
        self.directory.join(format!("{number:010}"))
    }

    /// Holds a change until the store has it, so that a crash leaves none that never happened.
    pub(super) fn pending(&self) -> PathBuf {
        self.directory.join("pending")
    }

    /// In rising order.
    pub(super) fn numbers(&self) -> io::Result<Vec<u64>> {
        let entries = match fs::read_dir(&self.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut numbers = Vec::new();
        for entry in entries {
            numbers.extend(
                entry?
                    .file_name()
                    .to_str()
                    .and_then(|name| name.parse::<u64>().ok()),
            );
        }
        numbers.sort();
        Ok(numbers)
    }

    /// Whether a crash has left the head's file under the name of a pending one.
    pub(super) fn is_pending(&self, head: &Head) -> bool {
        let header =
            File::open(self.pending()).and_then(|file| file::read_header(BufReader::new(file)));
        header.is_ok_and(|(_, digest, _)| digest == head.sha256)
    }

    /// Gives every change that the store has its own file. What cannot be saved stays in `head`.
    pub(crate) fn catch_up(&self, head: &mut Head) -> io::Result<()> {
        if self.is_pending(head) {
            files::rename(&self.pending(), &self.path(head.number))?;
        }
        while let Some((&number, text)) = head.unsaved.first_key_value() {
            if !self.path(number).exists() {
                files::create_private_dir(&self.directory)?;
                files::replace(&self.path(number), |file| file.write_all(text.as_bytes()))?;
            }
            head.unsaved.pop_first();
        }
        Ok(())
    }

    /// Keeps to the bound. The last change stays whole, whatever its size, so that it can be undone.
    pub(crate) fn trim(&self, head: &Head) -> io::Result<()> {
        let mut bytes = 0;
        for number in self.numbers()?.into_iter().rev() {
            let path = self.path(number);
            if number.saturating_add(self.max_changes) <= head.number {
                fs::remove_file(path)?;
                continue;
            }
            let length = fs::metadata(&path)?.len();
            bytes += length;
            if bytes > self.max_bytes && number < head.number {
                let file = File::options().read(true).write(true).open(path)?;
                match file::read_header(BufReader::new(&file)) {
                    Ok((.., header_length)) if header_length < length => {
                        file.set_len(header_length)?
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
