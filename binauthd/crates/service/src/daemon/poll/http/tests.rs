use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use test_support::pki;

use super::*;

const OK: &str = "200 OK";

fn no_token() -> Access<'static> {
    Access {
        ca_file: Path::new("/dev/null"),
        token_file: None,
    }
}

/// Downloads from a server that gives `answers` in turn, each a status and its headers. Also
/// returns the `Authorization` of each request.
fn exchange(user: &str, access: Access<'_>, answers: &[&str]) -> (anyhow::Result<()>, Vec<String>) {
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
    let url = format!("http://{user}{address}/").parse().unwrap();
    let result = download(&url, None, access).map(drop);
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
        let error = exchange("", no_token(), &[answer]).0.unwrap_err();
        let busy = error.downcast_ref::<Busy>();
        assert_eq!(busy.map(|busy| busy.wait.as_secs()), seconds, "{answer}");
    }
}

#[test]
fn a_password_in_the_url_is_sent_as_basic() {
    assert_eq!(
        exchange("me:secret@", no_token(), &[OK]).1,
        ["Basic bWU6c2VjcmV0"]
    );
    // The password is `a@b`.
    assert_eq!(
        exchange("me:a%40b@", no_token(), &[OK]).1,
        ["Basic bWU6YUBi"]
    );
}

#[test]
fn a_token_goes_to_its_own_server_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let access = Access {
        token_file: Some(file.path()),
        ..no_token()
    };
    fs::write(&file, "\u{feff}s3.cr/et=\r\n").unwrap();
    let answers = [
        "302 x\nLocation: /here",
        "302 x\nLocation: http://localhost:PORT/",
        OK,
    ];
    let (result, given) = exchange("", access, &answers);
    result.unwrap();
    assert_eq!(given, ["Bearer s3.cr/et=", "Bearer s3.cr/et=", ""]);

    let header = |url: &str| bearer(file.path(), &url.parse().unwrap());
    assert!(header("https://example.org/").is_ok());
    assert!(header("http://example.org/").is_err());
    for text in ["", "secret\r\nX-Injected: 1"] {
        fs::write(&file, text).unwrap();
        let (result, given) = exchange("", access, &[OK]);
        let said = format!("{:#}", result.unwrap_err());
        assert!(
            said.contains("token alone") && !said.contains("secret"),
            "{said}"
        );
        assert_eq!(given.len(), 0);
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
