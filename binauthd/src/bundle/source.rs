//! Fetches a bundle from a URL or a file, if it has changed.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde::Deserialize;
use ureq::http::Uri;

use super::{
    http::{self, Access},
    read_limited,
};
use crate::{host::file::open_regular, policy::RawPath};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Source {
    File(PathBuf),
    Url(Uri),
}

impl TryFrom<String> for Source {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let path = text.strip_prefix("file://").unwrap_or(&text);
        if path.starts_with('/') {
            return Ok(Self::File(path.into()));
        }
        (text.trim().parse::<Uri>().ok())
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
            .map(Self::Url)
            .ok_or("expected an https:// or http:// URL, or an absolute path")
    }
}

pub(crate) struct Fetched {
    pub(crate) bytes: Vec<u8>,
    /// The server's `ETag`, or a file's identity and time of change.
    pub(crate) version: Option<String>,
}

impl Source {
    /// Returns nothing if the source still has the version that is `known`.
    pub(crate) fn fetch(
        &self,
        known: Option<&str>,
        access: Access<'_>,
    ) -> anyhow::Result<Option<Fetched>> {
        match self {
            Self::File(path) => read(path, known)
                .with_context(|| format!("cannot read {}", RawPath::from(path.as_path()))),
            // The rest of a URL may hold a secret, and anyone can read the status.
            Self::Url(url) => {
                let host = url.host().unwrap_or_default();
                let new = http::download(url, known, access)
                    .with_context(|| format!("cannot fetch the bundle from {host}"))?;
                Ok(new.map(|(bytes, version)| Fetched { bytes, version }))
            }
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
