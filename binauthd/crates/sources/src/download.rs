//! The unprivileged children that download a bundle, and that decompress one.

use std::{io, sync::Arc, time::Duration};

use anyhow::bail;
use binauth_host::{child, confine, files::read_at_most, sys::resolve_names_without_plugins};
use binauth_trust::bundle::{
    self,
    download::{Answer, Request},
};
use flate2::bufread::MultiGzDecoder;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use ureq::{
    Agent,
    config::RedirectAuthHeaders,
    http::{HeaderMap, StatusCode, Uri, header},
    tls::{Certificate, RootCerts, TlsConfig},
};

use crate::tls;

/// For connecting, and for each read.
const TIMEOUT: Option<Duration> = Some(Duration::from_secs(30));

pub fn serve_gunzip() -> io::Result<()> {
    confine::to_open_files()?;
    match read_at_most(MultiGzDecoder::new(io::stdin().lock()), bundle::MAX_LEN) {
        Ok(file) => child::send(&None::<String>, &file),
        Err(error) => child::send(&Some(error.to_string()), &[]),
    }
}

pub fn serve_download() -> io::Result<()> {
    resolve_names_without_plugins();
    let attempt = || {
        confine::to_nobody()?;
        download(&serde_json::from_reader(io::stdin().lock())?)
    };
    let (answer, file) =
        attempt().unwrap_or_else(|error| (Answer::Failed(child::describe(error)), Vec::new()));
    child::send(&answer, &file)
}

fn download(request: &Request) -> anyhow::Result<(Answer, Vec<u8>)> {
    let url: Uri = request.url.parse()?;
    #[expect(
        deprecated,
        reason = "it lacks post-quantum key exchange, but bundles are signed"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let authorities = request
        .authorities
        .iter()
        .map(|der| Certificate::from_der(der).to_owned());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::from(authorities));
    let agent = Agent::config_builder()
        .tls_config(tls.build())
        .https_only(url.scheme_str() == Some("https"))
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .http_status_as_error(false)
        .user_agent(concat!("binauth/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(TIMEOUT)
        .timeout_per_read(TIMEOUT);
    let mut get = agent.build().new_agent().get(url);
    if let Some(known) = &request.known {
        get = get.header(header::IF_NONE_MATCH, known);
    }
    if let Some(authorization) = &request.authorization {
        get = get.header(header::AUTHORIZATION, authorization);
    }
    let response = get.call().map_err(|error| match error {
        // These would quote the URL.
        ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_) => {
            anyhow::anyhow!("the server redirects to a URL that is malformed or not https")
        }
        ureq::Error::Io(error) => match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(cause) => anyhow::anyhow!(tls::fault(cause, "ca_file")),
            None => error.into(),
        },
        ureq::Error::Rustls(error) => anyhow::anyhow!(tls::fault(&error, "ca_file")),
        error => error.into(),
    })?;
    match response.status() {
        StatusCode::OK => {
            let etag = response
                .headers()
                .get(header::ETAG)
                .and_then(|tag| tag.to_str().ok())
                .map(String::from);
            Ok((
                Answer::New { etag },
                read_at_most(response.into_body().into_reader(), bundle::MAX_LEN)?,
            ))
        }
        StatusCode::NOT_MODIFIED if request.known.is_some() => Ok((Answer::Unchanged, Vec::new())),
        status @ (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) => {
            let wait = retry_after(response.headers()).unwrap_or_default();
            Ok((
                Answer::Busy {
                    status: status.to_string(),
                    wait,
                },
                Vec::new(),
            ))
        }
        status => bail!("the server answers {status}"),
    }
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

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
        thread,
    };

    use super::*;

    /// Downloads from a server that gives `answers` in turn, each a status and its headers. Also
    /// returns the `Authorization` of each request.
    fn exchange(answers: &[&str]) -> (anyhow::Result<Answer>, Vec<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let answers: Vec<_> = answers
            .iter()
            .map(|head| {
                let head = head
                    .replace("PORT", &address.port().to_string())
                    .replace('\n', "\r\n");
                format!("HTTP/1.1 {head}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            })
            .collect();
        let (report, requests) = std::sync::mpsc::channel();
        thread::spawn(move || {
            for (answer, mut stream) in answers.iter().zip(listener.incoming().flatten()) {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let given = head
                    .iter()
                    .find_map(|line| line.strip_prefix("authorization: "));
                report.send(given.unwrap_or_default().to_owned()).unwrap();
                stream.write_all(answer.as_bytes()).unwrap();
            }
        });
        let request = Request {
            url: format!("http://{address}/"),
            known: None,
            authorization: Some("Bearer secret".into()),
            authorities: Vec::new(),
        };
        let result = download(&request).map(|(answer, _)| answer);
        (result, requests.try_iter().collect())
    }

    #[test]
    fn a_busy_server_says_how_long_to_wait() {
        let dated = "503 x\nDate: Sun, 06 Nov 1994 08:49:37 GMT\nRetry-After: Sun, 06 Nov 1994";
        for (answer, seconds) in [
            ("429 x\nRetry-After: 120", Some(120)),
            (
                "503 x\nRetry-After: 99999999999999999999999",
                Some(u64::MAX),
            ),
            (&format!("{dated} 08:59:37 GMT"), Some(600)),
            (&format!("{dated} 08:00:00 GMT"), Some(0)),
            ("429 x\nRetry-After: soon", Some(0)),
            ("503 x", Some(0)),
            ("500 x\nRetry-After: 120", None),
        ] {
            let wait = match exchange(&[answer]).0 {
                Ok(Answer::Busy { wait, .. }) => Some(wait.as_secs()),
                _ => None,
            };
            assert_eq!(wait, seconds, "{answer}");
        }
    }

    #[test]
    fn a_token_goes_to_its_own_server_alone() {
        let (result, given) = exchange(&[
            "302 x\nLocation: /here",
            "302 x\nLocation: http://localhost:PORT/",
            "200 OK",
        ]);
        assert_eq!(result.unwrap(), Answer::New { etag: None });
        assert_eq!(given, ["Bearer secret", "Bearer secret", ""]);
    }
}
