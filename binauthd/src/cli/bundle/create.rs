//! `binauth bundle create`.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use binauth_host::{files::read_small, replace::replace};
use binauth_policy::{
    Mode, RawPath,
    config::{Config, bundle::Role},
};
use binauth_sources::signed::files;
use binauth_trust::signature::ImageSigner;
use binauth_trust::{
    TrustStore,
    bundle::{Bundle, Envelope, Manifest, SIGNER_NOTICE, Stage},
};
use flate2::{Compression, write::GzEncoder};
use jiff::{SignedDuration, Timestamp};

use super::{content::Content, file::declined, inspect::Description};
use crate::cli::{
    exit::{Outcome, Stop},
    output::{Output, warn},
    sign::load_signer,
    time,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Create {
    /// The private key: RSA, ECDSA (P-256, P-384) or Ed25519, not encrypted
    #[arg(long)]
    key: PathBuf,
    /// The key's certificate and any intermediate ones. May be repeated
    #[arg(long, required = true)]
    cert: Vec<PathBuf>,
    /// Higher than that of every earlier bundle
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    serial: u64,
    /// Where to write it. A name that ends in .gz has it compressed
    #[arg(long = "output", short = 'o', value_name = "FILE")]
    destination: PathBuf,
    #[command(flatten)]
    content: Content,
    /// Put the hosts in this mode [default: leave each as it is]
    #[arg(long, ignore_case = true)]
    mode: Option<Mode>,
    /// Configuration with [profile.NAME] tables, which hosts read after their own. May be repeated
    #[arg(long = "profiles", value_name = "FILE")]
    profile_files: Vec<PathBuf>,
    /// No host takes it after this time, or after this long, such as 30d
    #[arg(long, value_name = "WHEN", value_parser = expiry)]
    expires: Option<Timestamp>,
    /// Only for hosts that have this among their `bundle.roles`. May be repeated
    #[arg(long, value_name = "ROLE", value_delimiter = ',')]
    host_role: Vec<Role>,
    /// Only for this share of the hosts, in stages such as 5,50@2h,100@1d
    #[arg(long, value_name = "PERCENT[@DELAY]", value_delimiter = ',', value_parser = stage)]
    rollout: Vec<Stage>,
    /// From now on hosts trust exactly these signers or authorities for bundles. May be repeated
    #[arg(long, value_name = "CERT")]
    signer: Vec<PathBuf>,
    /// Say what it would hold, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Create {
    pub(super) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let signer = load_signer(&self.key, &self.cert)?;
        let now = whole_seconds(Timestamp::now());
        let manifest = Manifest {
            serial: self.serial,
            created: now,
            expires: self.expires,
            mode: self.mode,
            host_roles: self.host_role.iter().cloned().collect(),
            rollout: self.rollout.clone(),
            profiles: profiles(&self.profile_files)?,
            signers: files::certificates(&self.signer)?,
            ..Manifest::default()
        };
        if manifest.expires.is_some_and(|at| at <= now) {
            warn("warning: the bundle has expired already, so no host will take it");
        }
        let is_too_late = |stage: &Stage| self.expires.is_some() && stage.from >= self.expires;
        if self.rollout.iter().any(is_too_late) {
            bail!(Stop::Usage(
                "a stage of --rollout begins after the bundle expires".into()
            ));
        }
        let signer_ends = *signer.chain.leaf.validity.end();
        let stages = self.rollout.iter().filter_map(|stage| stage.from);
        let mut needed_at = stages.chain(self.expires).chain([now + SIGNER_NOTICE]);
        if needed_at.any(|time| time > signer_ends) {
            warn(format_args!(
                "warning: no host will take the bundle after {signer_ends:.0}, when its signer's certificate expires"
            ));
        }
        let items = self.content.gather()?;
        let file = Bundle { manifest, items }.sign(&signer)?;

        // Read back as a host will read it.
        let envelope = Envelope::open(&file).map_err(declined(&self.destination))?;
        let bundle = envelope.bundle().map_err(declined(&self.destination))?;
        if !bundle.manifest.signers.is_empty() {
            let mut store = TrustStore::default();
            store.set_bundle_signers(&bundle.manifest.signers);
            envelope.verify(&store, now).map_err(|refusal| {
                Stop::Declined(format!(
                    "--signer must cover the key that signs, so that a mistake cannot cut the \
                     hosts off; drop the old signer in a bundle that the new one signs ({refusal})"
                ))
            })?;
        }
        let path = RawPath::from(self.destination.as_path());
        if !self.dry_run {
            write(&self.destination, file).with_context(|| format!("cannot write {path}"))?;
        }
        let description = Description::new(&bundle, &envelope, &signer.chain.leaf);
        let text = format!(
            "{} bundle {} to {path}, with {}.",
            if self.dry_run { "Would write" } else { "Wrote" },
            self.serial,
            description.content()
        );
        output.item(&description, text)?;
        Ok(Outcome::Success)
    }
}

/// The files as one text, without their comments.
fn profiles(paths: &[PathBuf]) -> anyhow::Result<String> {
    let config = Config::from_read_files(paths.iter().cloned(), |path| {
        match read_small(path) {
            // An empty file is what a failed build step leaves.
            Ok(text) if text.trim_ascii().is_empty() => Err(io::Error::other(
                "it is empty, and hosts would drop the settings that it lacks",
            )),
            read => read.map_err(|error| io::Error::other(error.root_cause().to_string())),
        }
    })?;
    Config::default().with_bundle(&config.text)?;
    config
        .signed_images
        .iter()
        .try_for_each(|rule| ImageSigner::of(rule).map(drop))?;
    config.profiles.check_names().map_err(Stop::Declined)?;
    Ok(config.text)
}

fn write(path: &Path, mut file: Vec<u8>) -> io::Result<()> {
    if path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
    {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&file)?;
        file = encoder.finish()?;
    }
    // A link, pipe or device is written through; replacing it would destroy it.
    if fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, file);
    }
    replace(&std::path::absolute(path)?, None, |out| {
        out.write_all(&file)
    })
}

fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

fn after(delay: &str) -> Result<Timestamp, String> {
    let delay = SignedDuration::from_secs(time::seconds(delay)?.into());
    Timestamp::now()
        .checked_add(delay)
        .map(whole_seconds)
        .map_err(|error| error.to_string())
}

fn expiry(text: &str) -> Result<Timestamp, String> {
    after(text).or_else(|_| {
        time::date(text).ok_or_else(|| {
            "expected a time such as 2030-01-31T12:00:00Z, or a duration such as 30d, of at most 366d".into()
        })
    })
}

fn stage(text: &str) -> Result<Stage, String> {
    let (percent, delay) = text
        .split_once('@')
        .map_or((text, None), |(a, b)| (a, Some(b)));
    let percent = percent.trim().trim_end_matches('%').parse().ok();
    Ok(Stage {
        percent: percent
            .filter(|&percent| percent <= 100)
            .ok_or("expected a whole percentage from 0 to 100, such as 10 or 50@2h")?,
        from: delay.map(|delay| after(delay.trim())).transpose()?,
    })
}
