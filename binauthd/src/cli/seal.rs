//! `binauth unseal` and `binauth seal`.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::PathBuf,
};

use anyhow::Context;
use binauth_policy::RawPath;
use binauth_service::control::{
    Client,
    protocol::{self, Options, Request},
};

use super::{change, exit::Outcome, output::Output, time};

const MAX_SIGNATURE_LEN: u64 = 256 << 10;

const STEPS: &str = "\
On this host:       binauth unseal --for 30m >request
Where the key is:   binauth sign request --key KEY --cert CERT
On this host again: binauth unseal request.p7s";

#[derive(Debug, clap::Args)]
#[command(after_help = STEPS)]
pub(crate) struct Unseal {
    /// Print a request to lift the seal for this long
    #[arg(long = "for", value_name = "TIME", value_parser = time::seconds, conflicts_with = "signature")]
    seconds: Option<u32>,
    /// The signature of the last request, by a signer that is trusted for bundles
    #[arg(required_unless_present = "seconds")]
    signature: Option<PathBuf>,
    /// Check the signature, and change nothing
    #[arg(long, requires = "signature")]
    dry_run: bool,
    /// Say why, for the history
    #[arg(long, value_name = "TEXT", value_parser = protocol::comment, allow_hyphen_values = true)]
    comment: Option<String>,
}

impl Unseal {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let Some(path) = self.signature.map(RawPath::from) else {
            let request: String = client.ask(&Request::Challenge {
                seconds: self.seconds.unwrap_or_default(),
            })?;
            // These exact bytes are what must be signed.
            io::stdout().write_all(request.as_bytes())?;
            return Ok(Outcome::Success);
        };
        let mut signature = Vec::new();
        File::open(path.as_path())
            .and_then(|file| file.take(MAX_SIGNATURE_LEN).read_to_end(&mut signature))
            .with_context(|| format!("cannot read {path}"))?;
        let options = Options {
            dry_run: self.dry_run,
            comment: self.comment,
            ..Options::default()
        };
        let summary = client.order(&Request::Unseal { signature, options })?;
        change::report_as(
            &summary,
            "lift the seal",
            "The seal is lifted. `binauth seal` puts it back early.",
            output,
        )?;
        Ok(Outcome::Success)
    }
}

pub(crate) fn seal(options: Options, output: Output) -> anyhow::Result<Outcome> {
    let summary = Client::connect()?.order(&Request::Seal(options))?;
    change::report_as(
        &summary,
        "put the seal back",
        "The seal holds again.",
        output,
    )?;
    Ok(Outcome::Success)
}
