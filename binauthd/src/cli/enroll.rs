//! `binauth enroll`.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use binauth_host::inspect::{is_gone, user_writable_part};
use binauth_policy::{
    Edit, Origin, RawPath, Record, Scope, State,
    module::Risk,
    software::{Purl, naming::Naming},
    text::counted,
};
use binauth_service::control::Client;
use binauth_sources::{ScanResult, Skipped, archive, contents, transaction::Provenance, tree};
use binauth_trust::bundle;

use super::{
    change::{self, ChangeArgs},
    enroll_signed::Signed,
    exit::{Outcome, Stop},
    output::{Output, progress, warn},
    packages,
    revoked::Revoked,
    scope::ScopeArgs,
    selection::is_administrators,
    time,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Enroll {
    /// Files; directories to search for code; .deb and .rpm files, for what they will install
    #[arg(required_unless_present = "packages")]
    paths: Vec<PathBuf>,
    /// The installed packages, where they match the package manager's checksums
    #[arg(long, conflicts_with_all = ["paths", "id", "Naming", "any_location"])]
    packages: bool,
    /// The software ID, such as pkg:generic/acme/tool@1.0
    #[arg(long, value_name = "PURL")]
    id: Option<Purl>,
    #[command(flatten)]
    naming: Naming,
    /// Let this content run from anywhere, sealed memfds included
    #[arg(long)]
    any_location: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Only for this long, such as 40s, 1h or 7d. Lasting records of the same paths stay
    #[arg(long = "for", value_name = "DURATION", value_parser = time::seconds, conflicts_with_all = ["packages", "signed", "pin"])]
    seconds: Option<u32>,
    /// Let kernel modules import these kinds of symbol
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    allow_imports: Vec<Risk>,
    #[command(flatten)]
    signed: Signed,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Enroll {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let scope = self.scope.resolve()?;
        if (*scope != *Scope::OPEN || self.seconds.is_some())
            && (self.signed.signed
                || self.packages
                || self.paths.iter().any(|path| archive::is_package(path)))
        {
            let message = "limit or mark the files of a package or signer by enrolling their paths; upgrades keep that";
            return Err(Stop::Usage(message.into()).into());
        }
        if self.signed.signed {
            return self.signed.run(&self.paths, &self.change, output);
        }
        let (archives, files): (Vec<_>, Vec<_>) = self
            .paths
            .iter()
            .cloned()
            .partition(|path| archive::is_package(path));
        if !archives.is_empty() && (self.names_the_software() || self.any_location) {
            let message =
                "a package gives its own software ID and locations; enrol it without those options";
            return Err(Stop::Usage(message.into()).into());
        }
        let incoming = packages::read(&archives, Provenance::Administrator)?;
        let client = Client::connect()?;
        let (mut edits, skipped) = if self.packages {
            packages::enroll_installed(&client)?
        } else {
            self.enroll_files(&client, &files, &scope)?
        };
        if !incoming.is_empty() {
            edits.extend(packages::prepare(&client, &incoming, &[])?);
        }
        for item in &skipped {
            warn(format_args!("skipped {}: {}", item.path, item.reason));
        }
        if edits.is_empty() && !skipped.is_empty() && !self.packages {
            anyhow::bail!("nothing could be read, so nothing was enrolled");
        }
        change::report(
            &change::apply_allowing(edits, &self.allow_imports, &self.change)?,
            output,
        )?;
        if self.packages {
            output.prose("The package manager's checksums are kept on this host, so this assumes that it is sound.")?;
        }
        Ok(Outcome::success_if(skipped.is_empty()))
    }

    fn names_the_software(&self) -> bool {
        self.id.is_some() || self.naming != Naming::default()
    }

    fn enroll_files(
        &self,
        client: &Client,
        paths: &[PathBuf],
        scope: &Arc<Scope>,
    ) -> anyhow::Result<(Vec<Edit>, Vec<Skipped>)> {
        let id = self.id.as_ref().map(Purl::to_string);
        let mut scanned = tree::scan_as(paths, id.as_deref(), &self.naming, &progress("Hashing"));
        warn_of_writers(&scanned.records);
        // After the hashing, which may take a good part of the time.
        let until = self.seconds.map(time::after);
        let scope = Arc::new(Scope {
            until,
            ..Scope::clone(scope)
        });
        for record in &mut scanned.records {
            record.any_location = self.any_location;
            record.scope = Some(scope.clone());
        }
        if until.is_some() {
            return Ok(self.replacements(scanned));
        }
        let roots = paths
            .iter()
            .filter_map(|path| Some(RawPath::from(path.canonicalize().ok()?)));
        let existing = client.records_under(&roots.into_iter().collect::<Vec<_>>())?;
        if let Some(old) = existing
            .iter()
            .find(|old| !old.scope().as_options().is_empty() && *scope == *Scope::OPEN)
        {
            warn(format_args!(
                "warning: {} was enrolled with{}, and that ends now",
                old.path,
                old.scope().as_options()
            ));
        }
        let gone = existing.iter().filter(|old| {
            is_administrators(old) && !old.is_member() && is_gone(old.path.as_path())
        });
        let mut edits: Vec<_> = gone.cloned().map(Edit::Remove).collect();
        if !self.names_the_software() {
            keep_origins(&mut scanned.records, existing);
        }
        let (replacements, skipped) = self.replacements(scanned);
        edits.extend(replacements);
        edits.extend(Revoked::read(client)?.lift(paths)?);
        Ok((edits, skipped))
    }

    /// For the files, and for the code inside them.
    fn replacements(&self, mut scanned: ScanResult) -> (Vec<Edit>, Vec<Skipped>) {
        let inside = contents::describe(&mut scanned.records, |record| {
            self.names_the_software() || contents::is_named(record)
        });
        scanned.skipped.extend(inside.skipped);
        let records = scanned.records.into_iter().chain(inside.records);
        (records.map(Edit::Replace).collect(), scanned.skipped)
    }
}

/// Content that is enrolled already stays the software that it was. A version that is not the
/// installed one becomes the administrator's, so that no transaction relabels it.
fn keep_origins(records: &mut [Record], existing: Vec<Record>) {
    let known: HashMap<_, _> = existing
        .iter()
        .rev()
        .map(|old| ((&old.path, old.sha256), old))
        .collect();
    for record in records {
        record.origin = match known.get(&(&record.path, record.sha256)) {
            Some(old) if old.state == State::Current && old.origin.source != bundle::SOURCE => {
                old.origin.clone()
            }
            Some(old) => Origin {
                source: record.origin.source.clone(),
                ..Origin::clone(&old.origin)
            }
            .into(),
            None => continue,
        };
    }
}

fn warn_of_writers(records: &[Record]) {
    let mut exposed = records
        .iter()
        .filter_map(|record| Some((record, user_writable_part(record.path.as_path())?)));
    let Some((record, part)) = exposed.next() else {
        return;
    };
    let others = Some(exposed.count()).filter(|&count| count > 0);
    warn(format_args!(
        "warning: {} is writable by users other than root, who could have changed {}{} before this \
         enrolment, and can break it afterwards",
        RawPath::from(part),
        record.path,
        others
            .map(|count| format!(" (and {})", counted(count, "other file")))
            .unwrap_or_default(),
    ));
}
