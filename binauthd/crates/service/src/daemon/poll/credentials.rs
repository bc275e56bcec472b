//! How this host and its bundle's server know each other. Root reads the files for the child.

use std::{net::IpAddr, path::Path};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use binauth_host::files::read_small;
use binauth_policy::{RawPath, config::bundle::Settings};
use binauth_trust::bundle::download::Request;
use http::Uri;
use percent_encoding::percent_decode_str;
use rustls_pki_types::{CertificateDer, pem::PemObject};

pub(super) fn request(
    url: &Uri,
    known: Option<&str>,
    settings: &Settings,
) -> anyhow::Result<Request> {
    let authorities = match authorities(&settings.ca_file.0) {
        // Needed only if the server redirects.
        Err(_) if url.scheme_str() != Some("https") => Vec::new(),
        authorities => authorities?,
    };
    let authorization = match &settings.token_file {
        Some(file) => Some(bearer(&file.0, url).context("`bundle.token_file` is unusable")?),
        None => basic(url),
    };
    Ok(Request {
        url: url.to_string(),
        known: known.map(String::from),
        authorization,
        authorities,
    })
}

/// The HTTP client would send the URL's user and password with their percent escapes.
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

fn authorities(path: &Path) -> anyhow::Result<Vec<Vec<u8>>> {
    let pem = read_small(path).context("`bundle.ca_file` is unusable")?;
    let found: Vec<_> = CertificateDer::pem_slice_iter(&pem)
        .flatten()
        .map(|der| der.to_vec())
        .collect();
    ensure!(
        !found.is_empty(),
        "{} holds no PEM certificate",
        RawPath::from(path)
    );
    ensure!(
        memchr::memmem::find(&pem, b"-----BEGIN X509 CRL").is_none(),
        "{} holds a CRL, and servers are not checked against CRLs",
        RawPath::from(path)
    );
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use binauth_policy::AbsolutePath;
    use test_support::pki;

    use super::*;

    fn authorization(url: &str, token_file: Option<&Path>) -> Result<Option<String>, String> {
        let settings = Settings {
            ca_file: AbsolutePath("/dev/null".into()),
            token_file: token_file.map(|file| AbsolutePath(file.into())),
            ..Settings::default()
        };
        let request = request(&url.parse().unwrap(), None, &settings);
        Ok(request.map_err(|error| format!("{error:#}"))?.authorization)
    }

    #[test]
    fn a_password_in_the_url_is_sent_as_basic() {
        let sent = |url| authorization(url, None).unwrap();
        assert_eq!(sent("http://host/"), None);
        assert_eq!(
            sent("http://me:secret@host/").unwrap(),
            "Basic bWU6c2VjcmV0"
        );
        // The password is `a@b`.
        assert_eq!(sent("http://me:a%40b@host/").unwrap(), "Basic bWU6YUBi");
    }

    #[test]
    fn a_token_is_one_word_and_never_crosses_a_network_in_the_clear() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let sent = |url| authorization(url, Some(file.path()));
        fs::write(&file, "\u{feff}s3.cr/et=\r\n").unwrap();
        assert_eq!(
            sent("http://127.0.0.1/").unwrap().unwrap(),
            "Bearer s3.cr/et="
        );
        assert!(bearer(file.path(), &Uri::from_static("https://example.org/")).is_ok());
        assert!(
            sent("http://example.org/")
                .unwrap_err()
                .contains("only over https")
        );
        for text in ["", "secret\r\nX-Injected: 1"] {
            fs::write(&file, text).unwrap();
            let said = sent("http://localhost/").unwrap_err();
            assert!(
                said.contains("token alone") && !said.contains("secret"),
                "{said}"
            );
        }
    }

    #[test]
    fn a_crl_among_the_authorities_is_not_passed_over() {
        let directory = pki("authority root; crl root; cat root.pem root.crl >both.pem");
        let read = |name| authorities(&directory.path().join(name)).map(|all| all.len());
        assert_eq!(read("root.pem").unwrap(), 1);
        assert!(
            read("both.pem")
                .unwrap_err()
                .to_string()
                .contains("holds a CRL")
        );
    }
}
