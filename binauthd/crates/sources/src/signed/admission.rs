//! Turns examined files into records.

use std::{io::ErrorKind::NotFound, sync::Arc};

use binauth_policy::{
    Edit, RawPath, Record,
    config::Expiry,
    software::{Purl, naming::Naming},
};
use binauth_trust::{
    floors,
    signature::{Examined, Signature},
    signed_record::{self, signed_id},
};

use super::{Session, privileges};

pub enum Verdict {
    New(Box<Signature>),
    /// Enrolled already, under the same signature.
    Unchanged,
    Refused(String),
}

/// A file, with its signatures or the reason why it has none.
pub type Candidate = (RawPath, Result<Examined, String>);

impl Session {
    /// Enrols those of `files` that the store supports. All are held against the floors as they
    /// were before, so their order does not matter.
    pub fn admit(&mut self, files: &[Candidate], allow_downgrade: bool) -> Vec<Verdict> {
        let mut ids = Vec::new();
        let verdicts: Vec<_> = files
            .iter()
            .map(|(path, examined)| {
                let examined = examined.as_ref().map_err(String::clone);
                let verdict =
                    examined.and_then(|examined| self.admit_one(path, examined, allow_downgrade));
                if let Ok(Verdict::New(signature)) = &verdict {
                    ids.extend(signature.claims.id.iter().flat_map(|id| id.parse::<Purl>()));
                }
                verdict.unwrap_or_else(Verdict::Refused)
            })
            .collect();
        if allow_downgrade {
            ids.iter().for_each(|id| self.store.floors.set(id));
        }
        ids.iter().for_each(|id| self.store.floors.raise(id));
        self.drop_deleted_old_versions();
        verdicts
    }

    fn admit_one(
        &mut self,
        path: &RawPath,
        examined: &Examined,
        allow_downgrade: bool,
    ) -> Result<Verdict, String> {
        let time = (self.expiry != Expiry::Ignore).then_some(self.now);
        let signature = examined
            .accepted(
                |Signature {
                     credentials,
                     claims,
                 }| {
                    self.store
                        .accept(credentials, path, claims.id.as_deref(), time)
                },
            )
            .map_err(|fault| fault.to_string())?;
        let fallback_id = Naming::default().generic_id(path.as_path()).to_string();
        let origin = Arc::new(signed_record::origin(&signature, fallback_id, self.now));
        let record = Record {
            privileges: Some(privileges::of(&signature.claims)?),
            ..Record::new(path.clone(), examined.sha256, Some(examined.size), origin)
        };
        record.validate().map_err(|error| error.to_string())?;

        let present = self.records.get(path).map_or(&[][..], Vec::as_slice);
        if present
            .iter()
            .any(|old| signed_record::is_repeated(old, &record))
        {
            return Ok(Verdict::Unchanged);
        }
        if !allow_downgrade {
            self.check_not_older(&record, present).map_err(|why| {
                format!("downgrade: {why}; `binauth enroll --signed --allow-downgrade` permits it")
            })?;
        }
        self.store.keep(&signature.credentials);
        self.edits.push(Edit::Replace(record));
        Ok(Verdict::New(signature.into()))
    }

    fn check_not_older(&self, new: &Record, present: &[Record]) -> Result<(), String> {
        let new = purl(new);
        if let Some(id) = &new
            && let Some(floor) = self.before.floors.above(id)
        {
            return Err(format!("{id} is below the floor of {floor}"));
        }
        // A signature does not bind a file's name, so the vendor's other software, or a release
        // from before it had an ID, could otherwise take this one's place.
        let software = new.as_ref().map(floors::software);
        let mut versioned = present
            .iter()
            .filter_map(purl)
            .filter(|old| !old.version.is_empty());
        match versioned.find(|old| Some(floors::software(old)) != software) {
            Some(old) => Err(format!(
                "it would replace {old}, and is not a version of that"
            )),
            None => Ok(()),
        }
    }

    /// An old version keeps its records while it is installed. Once deleted, it cannot be put back.
    fn drop_deleted_old_versions(&mut self) {
        let is_old = |record: &&Record| {
            purl(record).is_some_and(|id| self.store.floors.above(&id).is_some())
        };
        let is_deleted = |record: &&Record| {
            record
                .path
                .as_path()
                .symlink_metadata()
                .is_err_and(|error| error.kind() == NotFound)
        };
        let stale = self
            .records
            .values()
            .flatten()
            .filter(is_old)
            .filter(is_deleted);
        self.edits.extend(stale.cloned().map(Edit::Remove));
    }
}

fn purl(record: &Record) -> Option<Purl> {
    signed_id(record)?.parse().ok()
}
