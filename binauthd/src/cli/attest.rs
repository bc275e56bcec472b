//! `binauth attest`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use anyhow::Context;
use binauth_host::{
    child::Parent,
    files::read_at_most,
    inspect::open_regular,
    tpm::{AttestationKey, Tpm},
};
use binauth_policy::{Digest, RawPath, config::attestation::Pcr, paths, text::counted};
use binauth_service::{
    attest::{Entry, Expected, Nonce, Part, Reference, Report},
    backup, bundle_file,
    control::{Client, protocol::Request},
};
use binauth_trust::bundle;
use serde_json::json;

use super::{
    exit::{Outcome, Stop},
    output::{Output, warn},
    time,
};

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Attest {
    #[command(subcommand)]
    action: Option<Action>,
    /// Add the TPM's quote of the list, for this challenge from the verifier
    #[arg(long, value_name = "HEX")]
    nonce: Option<Nonce>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Print the public key that signs this host's quotes
    Key,
    /// Add files to the list, and return once the PCR covers them
    Measure {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Check a host's report, and name what differs from its policy. Needs no daemon and no TPM
    Verify(Verify),
}

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("reference").required(true).multiple(true)))]
struct Verify {
    /// What `binauth attest --json --nonce` printed; - is standard input
    report: PathBuf,
    /// What `binauth attest key` printed while the host was known to be sound
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The challenge that the host was given
    #[arg(long, value_name = "HEX")]
    nonce: Nonce,
    /// The bundle that the host should have. Repeat it for the earlier ones that it had since it booted
    #[arg(long, value_name = "FILE", group = "reference")]
    bundle: Vec<PathBuf>,
    /// Also accept the records of this backup. May be repeated, with the newest last
    #[arg(long, value_name = "FILE", group = "reference")]
    backup: Vec<PathBuf>,
    /// The host's `attestation.pcr`
    #[arg(long, default_value_t)]
    pcr: Pcr,
    /// What the PCR holds when the host has booted, if neither zeros nor systemd's separator
    #[arg(long, value_name = "HEX")]
    start: Option<Digest>,
    /// How long after the boot the list may have begun
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = time::seconds)]
    max_delay: u32,
}

impl Attest {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        match self.action {
            None => print(self.nonce, output),
            Some(Action::Key) => {
                let key = Tpm::open(paths::TPM.as_ref())?.attestation_key()?.to_pem();
                output.item(&json!({"key": key}), key.trim_end())?;
                Ok(Outcome::Success)
            }
            Some(Action::Measure { files }) => measure(&files, output),
            Some(Action::Verify(command)) => command.run(output),
        }
    }
}

fn print(nonce: Option<Nonce>, output: Output) -> anyhow::Result<Outcome> {
    let mut complete = false;
    for part in Client::connect()?.list(&Request::Attest { nonce })? {
        match &part {
            Part::Line(line) => output.item(&part, &line.entry)?,
            Part::End(end) => {
                complete = end.complete;
                let state = if complete { "complete" } else { "INCOMPLETE" };
                let hint = end
                    .quote
                    .as_ref()
                    .map_or("", |_| " Add --json for its quote.");
                let count = counted(end.entries, "measurement");
                output.item(&part, format_args!("The list of {count} is {state}.{hint}"))?;
            }
        }
    }
    Ok(Outcome::success_if(complete))
}

fn measure(files: &[PathBuf], output: Output) -> anyhow::Result<Outcome> {
    let client = Client::connect()?;
    let mut measured_all = true;
    for path in files {
        match open_regular(path) {
            Ok(file) => {
                let descriptor = file.as_raw_fd();
                let entry: Entry = client.ask(&Request::Measure { descriptor })?;
                output.item(&entry, &entry)?;
            }
            Err(error) => {
                warn(format_args!("skipped {}: {error}", RawPath::from(&**path)));
                measured_all = false;
            }
        }
    }
    Ok(Outcome::success_if(measured_all))
}

fn load<T>(
    path: &Path,
    parse: impl FnOnce(&mut dyn BufRead) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let name = RawPath::from(path);
    let mut input: Box<dyn BufRead> = if path == Path::new("-") {
        Box::new(io::stdin().lock())
    } else {
        Box::new(BufReader::new(
            File::open(path).with_context(|| format!("cannot read {name}"))?,
        ))
    };
    parse(&mut input).map_err(|error| Stop::Declined(format!("{name}: {error:#}")).into())
}

impl Verify {
    fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let mut reference = Reference::new(self.max_delay.into());
        for path in &self.bundle {
            let (sha256, bundle) = load(path, |file| {
                let envelope =
                    bundle_file::open(Parent::Cli, &read_at_most(file, bundle::MAX_LEN)?)??;
                envelope.claimed_signer()?;
                Ok((envelope.sha256(), envelope.bundle()?))
            })?;
            reference.add_bundle(sha256, bundle);
        }
        for path in &self.backup {
            load(path, |file| {
                reference.add_backup(backup::read(file)?.0.into_iter().collect())
            })?;
        }
        let expected = Expected {
            key: load(&self.key, |file| {
                let mut text = Vec::new();
                file.take(1 << 16).read_to_end(&mut text)?;
                AttestationKey::from_pem(&text)
            })?,
            nonce: self.nonce,
            pcr: self.pcr,
            start: self.start,
        };
        let report = load(&self.report, |file| {
            let report = Report::read(file)?;
            report.authenticate(&expected).map(|()| report)
        })?;
        let differences = reference.differences(&report.lines);
        for found in &differences {
            output.item(
                found,
                format_args!("{:13} {}", found.difference, found.entry),
            )?;
        }
        let began = report.lines.first().and_then(|start| start.entry.uptime);
        output.prose(format_args!(
            "The TPM vouches for {} since {} s after boot, with {}.",
            counted(report.lines.len(), "measurement"),
            began.unwrap_or_default(),
            counted(differences.len(), "difference")
        ))?;
        Ok(Outcome::success_if(differences.is_empty()))
    }
}
