//! The records and bans that `binauth bundle create` is asked for.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail};
use binauth_host::{os_release::distribution, path_resolver::packaged};
use binauth_policy::{
    Digest, Item, RawPath, Record, Scope, State,
    module::Risk,
    software::{Purl, naming::Naming},
};
use binauth_sources::{
    Skipped,
    archive::{self, Archive},
    contents, installed,
    lists::{Format, List, for_other_hosts},
    record_details::complete,
    transaction::Provenance,
    tree,
};

use crate::cli::{
    exit::Stop,
    image,
    import::report_omitted,
    modules,
    output::{progress, warn},
    packages,
    scope::ScopeArgs,
};

const INCOMPLETE: &str = "no bundle was written, since hosts would withdraw what it left out";

#[derive(Debug, clap::Args)]
pub(super) struct Content {
    /// Files; directories to search for code; .deb and .rpm files, for what they will install
    paths: Vec<PathBuf>,
    /// The files, also those that lists name, are staged below this directory, which stands for the hosts' /
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The files' software ID, such as pkg:generic/acme/tool@1.0
    #[arg(long, value_name = "PURL")]
    id: Option<Purl>,
    /// Let the files' content run from anywhere
    #[arg(long)]
    any_location: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Let kernel modules among the files import these kinds of symbol
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    allow_imports: Vec<Risk>,
    /// A container image, named as for `binauth image enroll`. May be repeated
    #[arg(long, value_name = "IMAGE")]
    image: Vec<OsString>,
    #[command(flatten)]
    registry: image::RegistryArgs,
    /// The packages that are installed on this machine
    #[arg(long)]
    packages: bool,
    /// The entries of a list, such as `binauth export` writes. May be repeated
    #[arg(long, value_name = "FILE")]
    list: Vec<PathBuf>,
    /// The tool that wrote the lists
    #[arg(long, ignore_case = true, default_value = "json", requires = "list")]
    format: Format,
    /// Write the bundle even if entries of a list, files of --packages or members of an archive had to be left out
    #[arg(long)]
    allow_skipped: bool,
    /// Ban the content with this SHA-256. May be repeated
    #[arg(long, value_name = "HEX", value_delimiter = ',')]
    ban: Vec<Digest>,
}

impl Content {
    pub(super) fn gather(&self) -> anyhow::Result<BTreeSet<Item>> {
        let (archives, files): (Vec<_>, Vec<_>) = self
            .paths
            .iter()
            .cloned()
            .partition(|path| archive::is_package(path));
        if files.is_empty() && (self.any_location || *self.scope.resolve()? != *Scope::OPEN) {
            let message = "--any-location and the options that limit or mark a record are for files, and none is named";
            bail!(Stop::Usage(message.into()));
        }
        let mut records = self.of_files(&files)?;
        for incoming in packages::read_with(
            |path| Archive::open_unverified(path, true),
            &archives,
            Provenance::Administrator,
        )? {
            records.extend(of_package(&incoming.archive));
        }
        let mut list = List::new(self.format, None);
        for file in &self.list {
            let before = list.records.len() + list.bans.len();
            list.read(file)?;
            let has_any = list.records.len() + list.bans.len() > before;
            require_content(file, has_any).inspect_err(|_| report_omitted(&list.omitted))?;
        }
        for_other_hosts(&mut list, self.real_root()?.as_deref());
        report_omitted(&list.omitted);
        let mut is_complete = list.omitted.is_empty();
        records.extend(
            list.records
                .into_iter()
                .filter(|record| record.state == State::Current),
        );
        if self.packages {
            let mut scanned = installed::scan(&progress("Checking packages"))?;
            report_skipped(&scanned.skipped);
            is_complete &= scanned.skipped.is_empty();
            complete(scanned.records.iter_mut());
            records.extend(scanned.records);
        }
        self.require_complete(is_complete)?;
        let mut items: BTreeSet<_> = records.into_iter().map(Item::Record).collect();
        items.extend(self.ban.iter().copied().chain(list.bans).map(Item::Ban));
        let images = image::read(&self.image, &self.registry)?.into_iter();
        items.extend(images.flat_map(|image| image.records).map(Item::ImageFile));
        Ok(items)
    }

    fn of_files(&self, paths: &[PathBuf]) -> anyhow::Result<Vec<Record>> {
        let id = self.id.as_ref().map(Purl::to_string);
        let mut scanned = tree::scan(paths, id.as_deref(), &progress("Hashing"));
        report_skipped(&scanned.skipped);
        if !scanned.skipped.is_empty() {
            bail!(INCOMPLETE);
        }
        for path in paths {
            let real = path.canonicalize()?;
            let mut found = scanned.records.iter().map(|record| record.path.as_path());
            require_content(path, found.any(|found| found.starts_with(&real)))?;
        }
        modules::check_module_imports(&scanned.records, &self.allow_imports)?;
        complete(scanned.records.iter_mut());
        let scope = Some(self.scope.resolve()?).filter(|scope| **scope != *Scope::OPEN);
        for record in &mut scanned.records {
            record.scope = scope.clone();
            record.any_location = self.any_location;
        }
        let inside = contents::describe(&mut scanned.records, |record| {
            self.id.is_some() || contents::is_named(record)
        });
        report_skipped(&inside.skipped);
        self.require_complete(inside.skipped.is_empty())?;
        scanned.records.extend(inside.records);
        if let Some(root) = self.real_root()? {
            unstage(&mut scanned.records, paths, &root)?;
        }
        Ok(scanned.records)
    }

    fn require_complete(&self, is_complete: bool) -> Result<(), Stop> {
        let refusal = || Stop::Declined(format!("{INCOMPLETE}; --allow-skipped accepts that"));
        (is_complete || self.allow_skipped)
            .then_some(())
            .ok_or_else(refusal)
    }

    fn real_root(&self) -> anyhow::Result<Option<PathBuf>> {
        let real = self.root.as_deref().map(|root| {
            root.canonicalize()
                .with_context(|| format!("cannot use {}", RawPath::from(root)))
        });
        real.transpose()
    }
}

/// Declines a path that gives no record: after a failed build step, the bundle would have hosts
/// withdraw the software.
fn require_content(path: &Path, has_any: bool) -> Result<(), Stop> {
    let path = RawPath::from(path);
    let refusal = || Stop::Declined(format!("{path} gives no record, so no bundle was written"));
    has_any.then_some(()).ok_or_else(refusal)
}

fn report_skipped(skipped: &[Skipped]) {
    for item in skipped {
        warn(format_args!("skipped {}: {}", item.path, item.reason));
    }
}

/// Makes the records what they would be if `root` were `/`. That goes for made-up software IDs as
/// well, or every record would change with the build directory.
fn unstage(records: &mut [Record], paths: &[PathBuf], root: &Path) -> anyhow::Result<()> {
    let on_host = |path: &Path| match path.strip_prefix(root) {
        Ok(rest) => Ok(Path::new("/").join(rest)),
        Err(_) => Err(Stop::Usage(format!(
            "{} is not below --root",
            RawPath::from(path)
        ))),
    };
    let id = |path: &Path| Naming::default().generic_id(path).to_string();
    let mut ids = HashMap::new();
    for path in paths {
        let path = path.canonicalize()?;
        ids.insert(id(&path), id(&on_host(&path)?));
    }
    for record in records {
        record.path = on_host(record.path.as_path())?.into();
        if let Some(id) = ids.get(&record.origin.id) {
            Arc::make_mut(&mut record.origin).id.clone_from(id);
        }
    }
    Ok(())
}

/// By the paths that the package gives; each host resolves them for itself.
fn of_package(archive: &Archive) -> Vec<Record> {
    let origin = Arc::new(archive.package.origin(distribution()));
    let expanded = |digest| archive.payload.expanded.as_ref()?.get(&digest).copied();
    let files = archive.payload.code.iter().map(|(path, &content)| Record {
        expanded: expanded(content.0).map(Box::new),
        ..packaged(path, content, &origin)
    });
    // dpkg runs maintainer scripts from several places.
    let scripts = archive.scripts.code.iter().map(|(path, &content)| Record {
        any_location: true,
        ..packaged(path, content, &origin)
    });
    files.chain(scripts).collect()
}
