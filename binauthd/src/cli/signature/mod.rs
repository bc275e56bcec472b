//! `binauth signature`.

mod report;

use std::path::PathBuf;

use anyhow::{Context, bail};
use binauth_host::files::read_small;
use binauth_policy::RawPath;
use binauth_sources::signed::{examiner, files};
use binauth_trust::signature::{Anchor, Trust, Usage};
use jiff::Timestamp;

use self::report::report;
pub(super) use self::report::{describe, report_unused_crls};
use super::{
    exit::{Outcome, Stop},
    output::{Output, warn},
    time,
};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Check the signature of a program, library, module, script or PE file
    #[command(override_usage = "binauth signature verify <FILE>... --trust <CERT>... [OPTIONS]")]
    Verify(Verify),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Verify {
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The authorities and signers to trust, for code and for timestamps, as PEM or DER. CRLs in
    /// these files count too
    #[arg(long, required = true, num_args = 1.., value_name = "CERT")]
    trust: Vec<PathBuf>,
    /// A certificate revocation list. May be repeated
    #[arg(long, value_name = "FILE")]
    crl: Vec<PathBuf>,
    /// Verify as of this time, such as 2030-01-31 or 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time::moment)]
    at: Option<Timestamp>,
    /// Accept certificates that have expired or are not yet valid
    #[arg(long)]
    ignore_expiry: bool,
    /// The detached signature [default: FILE.p7s, if it exists]
    #[arg(long, value_name = "FILE")]
    signature: Option<PathBuf>,
}

impl Action {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        match self {
            Self::Verify(args) => verify(args, output),
        }
    }
}

fn verify(mut args: Verify, output: Output) -> anyhow::Result<Outcome> {
    // In `--trust ca.pem FILE`, the option has taken the file too.
    if args.files.is_empty() && args.trust.len() > 1 {
        args.files.extend(args.trust.pop());
    }
    if args.files.is_empty() {
        bail!(Stop::Usage("name the file to verify".into()));
    }
    let (known, mut crls) = files::certificates_with_crls(&args.trust)?;
    crls.extend(files::crls(&args.crl)?);
    let anchors = [Usage::Code, Usage::Timestamps]
        .into_iter()
        .flat_map(|usage| {
            known.iter().cloned().map(move |certificate| Anchor {
                certificate,
                usage,
                pinned: false,
            })
        });
    let trust = Trust {
        anchors: anchors.collect(),
        crls,
        now: args.at.unwrap_or_else(Timestamp::now),
        ignore_validity: args.ignore_expiry,
    };
    let detached = args.signature.as_deref().map(read_small).transpose()?;

    let mut all_valid = true;
    let mut met = Vec::new();
    for path in &args.files {
        let shown = RawPath::from(path.as_path());
        match examiner::examine(path, detached.as_deref(), &known)
            .with_context(|| format!("cannot read {shown}"))
        {
            Ok(examined) => {
                let intact = examined.iter().flat_map(|it| &it.signatures).flatten();
                met.extend(intact.flat_map(|it| it.credentials.certificates()).cloned());
                all_valid &= report(shown, examined, &trust, output)?;
            }
            Err(error) if args.files.len() == 1 => return Err(error),
            Err(error) => {
                warn(format_args!("{error:#}"));
                all_valid = false;
            }
        }
    }
    let all_used = report_unused_crls(&trust, &met);
    Ok(Outcome::success_if(all_valid && all_used))
}
