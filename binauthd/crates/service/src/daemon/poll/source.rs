//! Fetches a bundle from a URL or a file, if it has changed.

use std::{os::unix::fs::MetadataExt, path::Path, time::Duration};

use anyhow::{Context, bail};
use binauth_host::{
    child::{self, Child, Parent},
    files::read_at_most,
    inspect::open_regular,
};
use binauth_policy::{
    RawPath,
    config::bundle::{Settings, Source},
};
use binauth_trust::bundle::{self, download::Answer};
use http::Uri;

use super::credentials;

const LONGEST_DOWNLOAD: Duration = Duration::from_secs(600);
/// Room for the server's `ETag`.
const MAX_ANSWER_LEN: u64 = bundle::MAX_LEN + (1 << 20);

pub(super) struct Fetched {
    pub(super) bytes: Vec<u8>,
    /// The server's `ETag`, or a file's identity and time of change.
    pub(super) version: Option<String>,
}

/// The server asks for fewer requests.
#[derive(Debug, thiserror::Error)]
#[error("the server answers {status}")]
pub(super) struct Busy {
    status: String,
    /// Zero if it does not say for how long.
    pub(super) wait: Duration,
}

/// Returns nothing if the source still has the version that is `known`.
pub(super) fn fetch(
    source: &Source,
    known: Option<&str>,
    settings: &Settings,
) -> anyhow::Result<Option<Fetched>> {
    match source {
        Source::File(path) => read(path, known)
            .with_context(|| format!("cannot read {}", RawPath::from(path.as_path()))),
        // The rest of a URL may hold a secret, and anyone can read the status.
        Source::Url(url) => download(url, known, settings).with_context(|| {
            format!(
                "cannot fetch the bundle from {}",
                url.host().unwrap_or_default()
            )
        }),
    }
}

fn download(
    url: &Uri,
    known: Option<&str>,
    settings: &Settings,
) -> anyhow::Result<Option<Fetched>> {
    let request = child::input(&serde_json::to_vec(&credentials::request(
        url, known, settings,
    )?)?)?;
    let mut child = Child::spawn(
        Parent::Daemon.command("download"),
        request,
        Some(LONGEST_DOWNLOAD),
    )?;
    match child.receive(MAX_ANSWER_LEN)? {
        (Answer::New { etag }, bytes) => Ok(Some(Fetched {
            bytes,
            version: etag,
        })),
        (Answer::Unchanged, _) => Ok(None),
        (Answer::Busy { status, wait }, _) => bail!(Busy { status, wait }),
        (Answer::Failed(cause), _) => bail!(cause),
    }
}

fn read(path: &Path, known: Option<&str>) -> anyhow::Result<Option<Fetched>> {
    let file = open_regular(path)?;
    let about = file.metadata()?;
    let identity = (about.dev(), about.ino(), about.len());
    let version = Some(format!(
        "{:?}",
        (identity, about.ctime(), about.ctime_nsec())
    ));
    if version.as_deref() == known {
        return Ok(None);
    }
    let bytes = read_at_most(file, bundle::MAX_LEN)?;
    Ok(Some(Fetched { bytes, version }))
}
