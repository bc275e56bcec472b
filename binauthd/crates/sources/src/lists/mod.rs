//! Other tools' allowlists, and our own, read and written.

mod directory;
mod export;
mod fapolicyd;
mod fapolicyd_rules;
mod fapolicyd_state;
mod format;
mod ima;
mod json;
mod keylime;
mod list;
mod locate;
mod santa;
mod sha256sum;
mod staged;
#[cfg(test)]
mod tests;

use std::{fs::File, io::Read, path::Path};

use anyhow::Context;
use binauth_policy::RawPath;

pub use self::list::{List, Omitted};
use self::{
    directory::Role,
    list::{
        IS_LINK, MALFORMED, NOT_A_FILE, OTHER_ALGORITHM, Parsed, first_word, is_empty, parse_digest,
    },
};
use crate::text_file::{read_text, without_comments};

pub use self::{format::Format, locate::compare_with_disk, staged::for_other_hosts};

const MAX_LIST: u64 = 512 << 20;

impl List {
    /// Reads a file, the lists in a directory, or standard input for `-`.
    pub fn read(&mut self, path: &Path) -> anyhow::Result<()> {
        if path == "-" {
            return self.read_from("standard input".into(), Role::Any, std::io::stdin());
        }
        let unreadable = |path: &Path| format!("cannot read {}", RawPath::from(path));
        let found = if path.is_dir() {
            directory::lists(path, self.format).with_context(|| unreadable(path))?
        } else {
            vec![(path.to_owned(), Ok(Role::Any))]
        };
        for (path, role) in found {
            let name = RawPath::from(path.as_path()).to_string();
            match role {
                Ok(role) => {
                    let file = File::open(&path).with_context(|| unreadable(&path))?;
                    self.read_from(name, role, file)?;
                }
                Err(reason) => self.omitted.push(Omitted::new(name, reason)),
            }
        }
        Ok(())
    }

    fn read_from(&mut self, name: String, role: Role, file: impl Read) -> anyhow::Result<()> {
        self.file = name;
        let parsed = read_text(file, MAX_LIST).and_then(|text| match self.format {
            Format::Sha256sum => sha256sum::read(&text, self),
            Format::Fapolicyd => fapolicyd::read(&text, role, self),
            Format::Santa => santa::read(&without_comments(text), self),
            Format::Keylime => keylime::read(&without_comments(text), self),
            Format::Ima => ima::read(&text, self),
            Format::Json => json::read(&without_comments(text), self),
        });
        parsed.with_context(|| format!("cannot read {} as {}", self.file, self.format.name()))
    }
}
