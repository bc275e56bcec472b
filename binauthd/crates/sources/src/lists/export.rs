//! Writes records as a list, while they are still arriving.

use std::{cell::RefCell, io::Write};

use binauth_policy::{Digest, Record};

use super::{Format, Omitted, fapolicyd, ima, json, keylime, santa, sha256sum};

impl Format {
    /// Writes what the format can express, and returns the rest.
    pub fn write(
        self,
        records: impl Iterator<Item = anyhow::Result<Record>>,
        bans: &[Digest],
        out: &mut dyn Write,
    ) -> anyhow::Result<Vec<Omitted>> {
        let goes_by_path = !matches!(self, Self::Json | Self::Santa);
        let omitted = RefCell::new(Vec::new());
        let omit = |omission| omitted.borrow_mut().push(omission);
        if goes_by_path {
            let reason = "the format cannot express a ban";
            bans.iter().for_each(|ban| omit(Omitted::new(ban, reason)));
        }
        let mut previous = None;
        let mut can_express = |record: &Record| {
            if self != Self::Json && record.is_temporary() {
                // Another tool would allow it for ever.
                omit(Omitted::new(&record.path, "it is temporary"));
            } else if goes_by_path && record.path.is_empty() {
                omit(Omitted::new(record.sha256, "it has no path"));
            } else {
                let file = (record.path.clone(), record.sha256);
                return !goes_by_path || previous.replace(file) != previous;
            }
            false
        };
        let records = &mut records.filter(|it| it.as_ref().map_or(true, &mut can_express));
        match self {
            Self::Sha256sum => sha256sum::write(records, out)?,
            Self::Fapolicyd => fapolicyd::write(records, out, omit)?,
            Self::Keylime => keylime::write(records, out)?,
            Self::Ima => ima::write(records, out, omit)?,
            Self::Santa => santa::write(records, bans, out)?,
            Self::Json => json::write(records, bans, out)?,
        }
        Ok(omitted.into_inner())
    }
}
