//! Downloads a bundle.

#[cfg(test)]
mod tests;

use std::{net::IpAddr, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use binauth_host::files::read_small;
use binauth_policy::RawPath;
use binauth_trust::bundle::read_limited;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use percent_encoding::percent_decode_str;
use ureq::{
    Agent,
    config::RedirectAuthHeaders,
    http::{HeaderMap, StatusCode, Uri, header},
    tls::{self, PemItem, RootCerts, TlsConfig},
};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
const LONGEST_DOWNLOAD: Option<Duration> = Some(Duration::from_secs(600));

/// How the server and this host know each other.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub(super) ca_file: &'a Path,
    pub(super) token_file: Option<&'a Path>,
}

/// The server asks for fewer requests.
#[derive(Debug, thiserror::Error)]
#[error("the server answers {status}")]
pub struct Busy {
    status: StatusCode,
    /// Zero if it does not say for how long.
    pub wait: Duration,
}

/// The file and its `ETag`, unless that is the one that is `known`.
pub(super) fn download(
    url: &Uri,
    known: Option<&str>,
    access: Access<'_>,
) -> anyhow::Result<Option<(Vec<u8>, Option<String>)>> {
    let is_secure = url.scheme_str() == Some("https");
    let authorities = match authorities(access.ca_file) {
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
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .http_status_as_error(false)
        .user_agent(concat!("binauth/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(PATIENCE)
        .timeout_per_read(PATIENCE)
        .timeout_global(LONGEST_DOWNLOAD);
    let mut request = agent.build().new_agent().get(url);
    if let Some(known) = known {
        request = request.header(header::IF_NONE_MATCH, known);
    }
    if let Some(file) = access.token_file {
        let bearer = bearer(file, url).context("`bundle.token_file` is unusable")?;
        request = request.header(header::AUTHORIZATION, bearer);
    } else if let Some(basic) = basic(url) {
        request = request.header(header::AUTHORIZATION, basic);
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
        status @ (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) => {
            let wait = retry_after(response.headers()).unwrap_or_default();
            bail!(Busy { status, wait })
        }
        status => bail!("the server answers {status}"),
    }
    let tag = response.headers().get(header::ETAG);
    let version = tag.and_then(|tag| tag.to_str().ok()).map(String::from);
    let bytes = read_limited(response.into_body().into_reader())?;
    Ok(Some((bytes, version)))
}

/// ureq would send the URL's user and password with their percent escapes.
fn basic(url: &Uri) -> Option<String> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let login: Vec<_> = percent_decode_str(&format!("{user}:{password}")).collect();
    Some(format!("Basic {}", BASE64_STANDARD.encode(login)))
}

/// Read for each request, since tokens are replaced while the daemon runs.
fn bearer(file: &Path, url: &Uri) -> anyhow::Result<String> {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    ensure!(
        url.scheme_str() == Some("https") || is_local,
        "a token is sent only over https, or to this host itself"
    );
    let text = read_small(file)?;
    let text = String::from_utf8_lossy(&text);
    let token = text.trim_start_matches('\u{feff}').trim();
    ensure!(
        !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{} must hold the token alone, as one word of ASCII",
        RawPath::from(file)
    );
    Ok(format!("Bearer {token}"))
}

/// Seconds, or a date, which counts from the server's own clock.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |text| DateTimeParser::new().parse_timestamp(text).ok();
    let told = text(header::RETRY_AFTER)?;
    if !told.is_empty() && told.bytes().all(|digit| digit.is_ascii_digit()) {
        return Some(Duration::from_secs(told.parse().unwrap_or(u64::MAX)));
    }
    let now = text(header::DATE)
        .and_then(date)
        .unwrap_or_else(Timestamp::now);
    date(told)?.duration_since(now).try_into().ok()
}

fn authorities(path: &Path) -> anyhow::Result<Vec<tls::Certificate<'static>>> {
    let pem = read_small(path).context("`bundle.ca_file` is unusable")?;
    let found = Vec::from_iter(tls::parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    }));
    if found.is_empty() {
        bail!("{} holds no PEM certificate", RawPath::from(path));
    }
    ensure!(
        memchr::memmem::find(&pem, b"-----BEGIN X509 CRL").is_none(),
        "{} holds a CRL, and servers are not checked against CRLs",
        RawPath::from(path)
    );
    Ok(found)
}
