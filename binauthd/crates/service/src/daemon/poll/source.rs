//! Fetches a bundle from a URL or a file, if it has changed.

use std::{os::unix::fs::MetadataExt, path::Path};

use anyhow::Context;
use binauth_host::file::open_regular;
use binauth_policy::{RawPath, config::bundle::Source};
use binauth_trust::bundle::read_limited;

use super::http::{self, Access};

pub struct Fetched {
    pub bytes: Vec<u8>,
    /// The server's `ETag`, or a file's identity and time of change.
    pub version: Option<String>,
}

/// Returns nothing if the source still has the version that is `known`.
pub fn fetch(
    source: &Source,
    known: Option<&str>,
    access: Access<'_>,
) -> anyhow::Result<Option<Fetched>> {
    match source {
        Source::File(path) => read(path, known)
            .with_context(|| format!("cannot read {}", RawPath::from(path.as_path()))),
        // The rest of a URL may hold a secret, and anyone can read the status.
        Source::Url(url) => {
            let host = url.host().unwrap_or_default();
            let new = http::download(url, known, access)
                .with_context(|| format!("cannot fetch the bundle from {host}"))?;
            Ok(new.map(|(bytes, version)| Fetched { bytes, version }))
        }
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
    let bytes = read_limited(file)?;
    Ok(Some(Fetched { bytes, version }))
}
