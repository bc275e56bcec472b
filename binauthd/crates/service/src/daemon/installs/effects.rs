//! Works out what an installer's work means for the policy. Traces say where to look, and the hooks
//! say which files there are the installer's.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::File,
    io::{self, ErrorKind},
    path::Path,
    sync::Arc,
};

use binauth_common::install::Authorship;
use binauth_host::{inspect::is_gone, scan_file::OpenFile};
use binauth_policy::{
    Digest, Edit, Hasher, Origin, Policy, RawPath, Record, State, revocation::Revocations,
};
use binauth_trust::bundle;
use walkdir::WalkDir;

use crate::control::protocol::Effect;

/// The paths that an installer has touched. Each may be a directory.
#[derive(Default)]
pub(super) struct Touched {
    pub(super) arrivals: BTreeSet<RawPath>,
    pub(super) departures: BTreeSet<RawPath>,
}

/// What the hooks know of a file, and whether it is open for writing.
pub(super) type Inquiry<'a> = &'a dyn Fn(&File) -> io::Result<Option<(Authorship, bool)>>;

#[derive(Default)]
pub(super) struct Findings {
    pub(super) effects: Vec<Effect>,
    /// The installer's files that are still being written.
    pub(super) unfinished: Vec<RawPath>,
}

struct Examiner<'a> {
    installer: u32,
    inquire: Inquiry<'a>,
    policy: &'a Policy,
    revocations: Revocations,
    /// Of the enrolled files that the installer moved or linked. They stay enrolled where it put them.
    moved_digests: HashSet<Digest>,
    moved_sizes: HashSet<Option<u64>>,
    findings: Findings,
}

/// `policy` needs only the records at and below the touched paths.
pub(super) fn find(
    installer: u32,
    touched: &Touched,
    policy: &Policy,
    inquire: Inquiry<'_>,
) -> io::Result<Findings> {
    let departures = touched.departures.iter();
    let departed = departures.flat_map(|path| policy.records_under(path));
    let departed: BTreeSet<_> = departed.filter(|record| is_lasting(record)).collect();
    let mut examiner = Examiner {
        installer,
        inquire,
        policy,
        revocations: Revocations::of(policy),
        moved_digests: departed.iter().map(|record| record.sha256).collect(),
        moved_sizes: departed.iter().map(|record| record.size).collect(),
        findings: Findings::default(),
    };
    for path in files_in(&touched.arrivals) {
        match examiner.examine(&path) {
            Err(error) if error.kind() == ErrorKind::NotConnected => return Err(error),
            Err(error) if error.kind() != ErrorKind::NotFound => examiner.leave_out(&path, error),
            _ => {}
        }
    }
    for record in departed
        .into_iter()
        .filter(|record| is_gone(record.path.as_path()))
    {
        examiner.retire(record);
    }
    Ok(examiner.findings)
}

/// The members of an archive go with its record.
fn is_lasting(record: &Record) -> bool {
    record.state == State::Current && !record.is_temporary() && !record.is_member()
}

fn files_in(paths: &BTreeSet<RawPath>) -> BTreeSet<RawPath> {
    // A link in place of a directory would give a file a path at which no record holds.
    let mut directories = HashMap::new();
    let mut is_direct = |directory| {
        let is_real = |path: &&Path| path.canonicalize().is_ok_and(|real| real == *path);
        *directories.entry(directory).or_insert_with_key(is_real)
    };
    let roots = paths.iter().map(RawPath::as_path);
    let roots = roots.filter(|path| path.parent().is_none_or(&mut is_direct));
    let walk = |root| {
        WalkDir::new(root)
            .follow_root_links(false)
            .same_file_system(true)
    };
    let entries = roots.flat_map(walk);
    let files = entries.flatten().filter(|it| it.file_type().is_file());
    files.map(|file| file.into_path().into()).collect()
}

impl Examiner<'_> {
    fn examine(&mut self, path: &RawPath) -> io::Result<()> {
        let file = OpenFile::open(path.as_path())?;
        let known = (self.inquire)(&file.file)?;
        let own = known.filter(|(written, _)| written.installer == self.installer);
        let live = |record: &&Record| record.state != State::Retired;
        let records: Vec<_> = self.policy.records_at(path).filter(live).collect();
        let may_have_moved =
            self.moved_sizes.contains(&Some(file.size)) || self.moved_sizes.contains(&None);
        let is_code = file.kind.is_some() || !records.is_empty();
        if let Some((_, true)) = own {
            self.findings.unfinished.push(path.clone());
            if is_code {
                self.leave_out(path, "it is still open for writing");
            }
            return Ok(());
        }
        if !(own.is_some() && is_code || may_have_moved) {
            return Ok(());
        }
        let inherited = own.map_or(0, |(written, _)| written.inherited);
        let (sha256, start) = hash_with_start(&file, inherited)?;
        let same = |record: &&&Record| record.sha256 == sha256 && !record.is_temporary();
        if let Some(&record) = records.iter().find(same) {
            let rewrote = own.map(|_| Effect::Rewrote(record.clone()));
            self.findings.effects.extend(rewrote);
            return Ok(());
        }
        let was_enrolled = |digest| {
            records
                .iter()
                .any(|old| is_lasting(old) && old.sha256 == digest)
        };
        let objection = match own {
            _ if self.moved_digests.contains(&sha256) => None,
            Some((written, _)) if is_code => {
                if written.is_disturbed != 0 || (self.inquire)(&file.file)? != known {
                    Some("another process changed it")
                } else {
                    (inherited != 0 && !was_enrolled(start))
                        .then_some("part of it was there before, and was not enrolled")
                }
            }
            _ => return Ok(()),
        };
        let is_revoked = records.is_empty() && self.revocations.covering(path.as_path()).is_some();
        let objection = objection
            .or(self.policy.is_banned(sha256).then_some("it is banned"))
            .or(is_revoked.then_some("its path is revoked"));
        match objection {
            Some(objection) => self.leave_out(path, objection),
            None => self.enrol(path, sha256, file.size, &records),
        }
        Ok(())
    }

    fn enrol(&mut self, path: &RawPath, sha256: Digest, size: u64, earlier: &[&Record]) {
        let origin = Arc::new(Origin::default());
        self.findings.effects.push(Effect::Wrote(Record {
            any_location: earlier
                .iter()
                .any(|old| is_lasting(old) && old.any_location),
            ..Record::new(path.clone(), sha256, Some(size), origin)
        }));
        for record in earlier.iter().filter(|record| is_lasting(record)) {
            self.retire(record);
        }
    }

    fn retire(&mut self, record: &Record) {
        // Only the next bundle withdraws a bundle's.
        if record.origin.source != bundle::SOURCE {
            let edits = [Edit::Remove(record.clone()), Edit::Add(record.retired())];
            self.findings.effects.extend(edits.map(Effect::Edit));
        }
    }

    fn leave_out(&mut self, path: &RawPath, reason: impl ToString) {
        let effect = Effect::LeftOut(path.clone(), reason.to_string());
        self.findings.effects.push(effect);
    }
}

/// The digest of the file, and that of its first `length` bytes.
fn hash_with_start(file: &OpenFile, mut length: u64) -> io::Result<(Digest, Digest)> {
    let mut start = Hasher::new();
    let (whole, _) = file.hash(|bytes| {
        let count = length.min(bytes.len() as u64);
        start.update(&bytes[..count as usize]);
        length -= count;
    })?;
    Ok((whole, start.finish().0))
}

#[cfg(test)]
mod tests;
