//! Fetches a bundle from a URL or a file, if it has changed.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
use serde::Deserialize;
use ureq::{
    Agent,
    http::{StatusCode, Uri, header},
    tls::{self, PemItem, RootCerts, TlsConfig},
};

use super::read_limited;
use crate::{host::file::open_regular, policy::RawPath, trust::files};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
const LONGEST_DOWNLOAD: Option<Duration> = Some(Duration::from_secs(600));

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
        ca_file: &Path,
    ) -> anyhow::Result<Option<Fetched>> {
        match self {
            Self::File(path) => read(path, known)
                .with_context(|| format!("cannot read {}", RawPath::from(path.as_path()))),
            // The rest of a URL may hold a secret, and anyone can read the status.
            Self::Url(url) => download(url, known, ca_file).with_context(|| {
                format!(
                    "cannot fetch the bundle from {}",
                    url.host().unwrap_or_default()
                )
            }),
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

fn download(url: &Uri, known: Option<&str>, ca_file: &Path) -> anyhow::Result<Option<Fetched>> {
    let is_secure = url.scheme_str() == Some("https");
    let authorities = match authorities(ca_file) {
        // Needed only if the server redirects.
        Err(_) if !is_secure => Vec::new(),
        authorities => authorities?,
    };
    #[expect(
        deprecated,
        reason = "it lacks post-quantum key exchange, but bundles are signed"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::new_with_certs(&authorities));
    let agent = Agent::config_builder()
        .tls_config(tls.build())
        .https_only(is_secure)
        .http_status_as_error(false)
        .user_agent(concat!("binauth/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(PATIENCE)
        .timeout_per_read(PATIENCE)
        .timeout_global(LONGEST_DOWNLOAD);
    let mut request = agent.build().new_agent().get(url);
    if let Some(known) = known {
        request = request.header(header::IF_NONE_MATCH, known);
    }
    let response = request.call().map_err(|error| match error {
        // These would quote the URL.
        ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_) => {
            anyhow::anyhow!("the server redirects to a URL that is malformed or not https")
        }
        error => error.into(),
    })?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::NOT_MODIFIED if known.is_some() => return Ok(None),
        status => bail!("the server answers {status}"),
    }
    let tag = response.headers().get(header::ETAG);
    let version = tag.and_then(|tag| tag.to_str().ok()).map(String::from);
    let bytes = read_limited(response.into_body().into_reader())?;
    Ok(Some(Fetched { bytes, version }))
}

fn authorities(path: &Path) -> anyhow::Result<Vec<tls::Certificate<'static>>> {
    let pem = files::read(path).context("`bundle.ca_file` is unusable")?;
    let found = Vec::from_iter(tls::parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    }));
    if found.is_empty() {
        bail!("{} holds no PEM certificate", RawPath::from(path));
    }
    Ok(found)
}
