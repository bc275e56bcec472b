//! `binauth bundle show` and `binauth bundle diff`.

use std::path::{Path, PathBuf};

use binauth_host::{child::Parent, os_release::distribution, path_resolver::PathResolver};
use binauth_policy::{Digest, Item, text::counted};
use binauth_service::{bundle_file, control::Client};
use binauth_sources::signed::files;
use binauth_trust::{
    TrustStore,
    bundle::{
        Applied, Bundle, Envelope, Manifest,
        diff::{self, Difference},
        held_by_bundle, signer_label,
    },
    signature::Certificate,
};
use jiff::Timestamp;
use serde::Serialize;

use super::file::{declined, read};
use crate::cli::{exit::Outcome, output::Output, signature::report_unused_crls};

#[derive(Debug, clap::Args)]
pub(crate) struct Show {
    /// The bundle; - is standard input
    file: PathBuf,
    /// Require that this signer, or one under this authority, signed it. May be repeated
    #[arg(long, value_name = "CERT")]
    trust: Vec<PathBuf>,
    /// Print its records, bans and profiles too
    #[arg(long)]
    records: bool,
}

#[derive(Serialize)]
pub(super) struct Description<'a> {
    #[serde(flatten)]
    manifest: &'a Manifest,
    sha256: Digest,
    signer: String,
    fingerprint: Digest,
    records: usize,
    bans: usize,
}

impl<'a> Description<'a> {
    pub(super) fn new(bundle: &'a Bundle, envelope: &Envelope, signer: &Certificate) -> Self {
        let bans = bundle
            .items
            .iter()
            .filter(|item| matches!(item, Item::Ban(_)))
            .count();
        Self {
            manifest: &bundle.manifest,
            sha256: envelope.sha256(),
            signer: signer.name(),
            fingerprint: signer.fingerprint(),
            records: bundle.items.len() - bans,
            bans,
        }
    }

    pub(super) fn content(&self) -> String {
        format!(
            "{} and {}",
            counted(self.records, "record"),
            counted(self.bans, "ban")
        )
    }
}

impl Show {
    pub(super) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let declined = declined(&self.file);
        let envelope = bundle_file::open(Parent::Cli, &read(&self.file)?)?.map_err(&declined)?;
        let mut store = TrustStore::default();
        let (signers, crls) = files::certificates_with_crls(&self.trust)?;
        store.set_bundle_signers(&signers);
        store.crls = crls;
        let (signer, verdict) = if self.trust.is_empty() {
            (envelope.claimed_signer(), "not checked; see --trust")
        } else {
            (envelope.verify(&store, Timestamp::now()), "trusted")
        };
        let signer = signer.map_err(&declined)?;
        let bundle = envelope.bundle().map_err(&declined)?;
        let description = Description::new(&bundle, &envelope, &signer);
        let signer = signer_label(&signer.name(), signer.fingerprint());
        let profiles = Some(bundle.manifest.profiles.lines().count()).filter(|&lines| lines > 0);
        let facts = bundle.manifest.settings().into_iter().chain([
            (
                "profiles",
                profiles.map(|lines| counted(lines, "line") + "; see --records"),
            ),
            ("signer", Some(format!("{signer}, {verdict}"))),
            ("sha256", Some(description.sha256.to_string())),
            ("content", Some(description.content())),
        ]);
        let lines =
            facts.filter_map(|(name, value)| Some(format!("{:12}{}", format!("{name}:"), value?)));
        output.item(
            &description,
            lines.into_iter().collect::<Vec<_>>().join("\n"),
        )?;
        if self.records {
            for line in diff::between(None, &bundle) {
                if !matches!(line, Difference::Setting { .. }) {
                    output.item(&line, &line)?;
                }
            }
        }
        let met = envelope.claimed_chain().map(|chain| chain.issuers);
        let all_used = report_unused_crls(&store.trust(Timestamp::now()), &met.unwrap_or_default());
        Ok(Outcome::success_if(all_used))
    }
}

#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Diff {
    /// The earlier bundle [default: what this host has]
    old: Option<PathBuf>,
    /// The later bundle
    new: PathBuf,
}

impl Diff {
    pub(super) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let (mut new, new_signer) = intact(&self.new)?;
        let mut resolver = PathResolver::default();
        let old = match &self.old {
            Some(path) => Some(intact(path)?),
            None => {
                new = Bundle {
                    manifest: new.manifest.clone(),
                    items: new.into_local_items(distribution(), |path| resolver.locate(path)),
                };
                of_this_host()?
            }
        };
        let (old, old_signer) = old.unzip();
        let mut differences = diff::between(old.as_ref(), &new);
        if old_signer.as_ref() != Some(&new_signer) {
            let (name, old, new) = ("signer", old_signer, Some(new_signer));
            differences.insert(0, Difference::Setting { name, old, new });
        }
        let mut counts = [0; 3];
        for difference in &differences {
            output.item(difference, difference)?;
            match difference {
                Difference::Added(_) | Difference::Banned { .. } => counts[0] += 1,
                Difference::Changed { .. } => counts[1] += 1,
                Difference::Removed(_) | Difference::Unbanned { .. } => counts[2] += 1,
                Difference::Image { added, removed, .. } => {
                    counts[0] += added;
                    counts[2] += removed;
                }
                Difference::Setting { .. } | Difference::Profiles { .. } => {}
            }
        }
        let [added, changed, removed] = counts;
        output.prose(format_args!(
            "{added} added, {changed} changed, {removed} removed."
        ))?;
        Ok(Outcome::Success)
    }
}

/// A bundle that has not changed since it was signed, and the name of whoever did that.
fn intact(path: &Path) -> anyhow::Result<(Bundle, String)> {
    let open = |envelope: Envelope| {
        let signer = envelope.claimed_signer()?;
        Ok((
            envelope.bundle()?,
            signer_label(&signer.name(), signer.fingerprint()),
        ))
    };
    Ok(bundle_file::open(Parent::Cli, &read(path)?)?
        .and_then(open)
        .map_err(declined(path))?)
}

fn of_this_host() -> anyhow::Result<Option<(Bundle, String)>> {
    let policy = Client::connect()?.policy()?;
    let items = held_by_bundle(&policy)?;
    Ok(Applied::of(&policy)?.map(|applied| {
        let signer = signer_label(&applied.signer, applied.fingerprint);
        let manifest = applied.manifest;
        (Bundle { manifest, items }, signer)
    }))
}
