//! The formats of lists, and what each can express.

use std::io::Write;

use super::{Omitted, fapolicyd, ima, json, keylime, santa, sha256sum};
use crate::policy::{Digest, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Sha256sum,
    Fapolicyd,
    Santa,
    Keylime,
    Ima,
    Json,
}

impl Format {
    pub(crate) const ALL: [Self; 6] = [
        Self::Sha256sum,
        Self::Fapolicyd,
        Self::Santa,
        Self::Keylime,
        Self::Ima,
        Self::Json,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sha256sum => "sha256sum",
            Self::Fapolicyd => "fapolicyd",
            Self::Santa => "santa",
            Self::Keylime => "keylime",
            Self::Ima => "ima",
            Self::Json => "json",
        }
    }

    /// Writes what the format can express, and returns the rest.
    pub(crate) fn write(
        self,
        records: &[Record],
        bans: &[Digest],
        out: &mut dyn Write,
    ) -> anyhow::Result<Vec<Omitted>> {
        let mut omitted = Vec::new();
        let mut with_path = || {
            let pathless = records.iter().filter(|record| record.path.is_empty());
            omitted.extend(pathless.map(|record| Omitted::new(record.sha256, "it has no path")));
            omitted.extend(
                bans.iter()
                    .map(|ban| Omitted::new(ban, "the format cannot express a ban")),
            );
            let mut located =
                Vec::from_iter(records.iter().filter(|record| !record.path.is_empty()));
            located.dedup_by_key(|record| (&record.path, record.sha256));
            located
        };
        match self {
            Self::Sha256sum => sha256sum::write(&with_path(), out)?,
            Self::Fapolicyd => fapolicyd::write(&with_path(), out, &mut omitted)?,
            Self::Keylime => keylime::write(&with_path(), out)?,
            Self::Ima => ima::write(&with_path(), out, &mut omitted)?,
            Self::Santa => santa::write(records, bans, out)?,
            Self::Json => json::write(records, bans, out)?,
        }
        Ok(omitted)
    }
}
