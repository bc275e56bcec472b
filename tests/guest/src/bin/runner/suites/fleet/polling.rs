//! `bundle.source`.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{create, programs};
use crate::support::*;

#[track_caller]
fn wait_for(state: &str, detail: &str) -> Value {
    let mut last = Value::Null;
    wait_until(&format!("the source is {state}: {detail}"), || {
        last = status();
        let said = last["poll"]["detail"].as_str().unwrap_or_default();
        last["poll"]["state"] == state && said.contains(detail)
    });
    last
}

#[track_caller]
fn wait_for_serial(serial: u64) {
    wait_until("the bundle is applied", || {
        metric("binauth_bundle_serial") == serial as f64
    });
}

pub(super) fn a_file_is_followed_through_a_rollout() {
    let directory = enter_test_directory();
    programs(&["a"]);
    create("bundle", "a --host-role web --rollout 30");
    let _settings = configured(&format!(
        "[bundle]\nsource = '{directory}/bundle'\ninterval = '1s'\nroles = ['Web']\nrollout_position = 30"
    ));
    wait_for("waiting", "30%");
    assert_refused("a");
    wait_for_serial(create("bundle", "a --host-role web --rollout 31"));
    assert_runs("a");

    fs::write("bundle", "<html>").unwrap();
    wait_for("refused", "not a usable bundle");
    assert_eq!(metric(r#"binauth_bundle_poll_state{state="refused"}"#), 1.0);
    assert_runs("a");
}

/// Serves the working directory over HTTPS until it is dropped.
struct Server(Child);

impl Server {
    fn start() -> Self {
        let arguments =
            "s_server -quiet -WWW -accept 127.0.0.1:8443 -cert /pki/web.pem -key /pki/web.key";
        let mut openssl = Command::new("openssl");
        Self(
            openssl
                .args(arguments.split(' '))
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn request_head(stream: &TcpStream) -> Vec<String> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect()
}

/// `status` may go on with headers.
fn respond(stream: &mut TcpStream, status: &str, body: &[u8]) {
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

/// Serves `file` over HTTP with an `ETag`, at first cut short, and reports for each request whether
/// it had that tag.
fn serve_tagged(file: Vec<u8>) -> (u16, mpsc::Receiver<bool>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (report, requests)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    thread::spawn(move || {
        for (number, mut stream) in listener.incoming().flatten().enumerate() {
            let head = request_head(&stream);
            let is_known = head
                .iter()
                .any(|line| line.eq_ignore_ascii_case("if-none-match: \"1\""));
            let (status, body) = if is_known {
                ("304 Not Modified", &[][..])
            } else if number == 0 {
                ("200 OK", &file[..100])
            } else {
                ("200 OK", &file[..])
            };
            respond(&mut stream, &format!("{status}\r\nETag: \"1\""), body);
            let _ = report.send(is_known);
        }
    });
    (port, requests)
}

pub(super) fn a_url_is_followed_through_an_outage() {
    enter_test_directory();
    programs(&["a", "b"]);
    let polling = |url: &str, authority: &str| {
        configured(&format!(
            "[bundle]\nsource = '{url}'\ninterval = '1s'\nca_file = '/pki/{authority}.pem'"
        ))
    };
    let serial = create("bundle", "a");
    let server = Server::start();
    let settings = polling("https://localhost:8443/bundle", "vendor");
    wait_for("unreachable", "has issued the server's certificate");
    drop(settings);
    let settings = polling("https://localhost:8443/bundle", "root");
    wait_for_serial(serial);

    drop(server);
    assert_eq!(
        wait_for("unreachable", "refused")["bundle"]["serial"],
        serial
    );
    assert_runs("a");
    let serial = create("bundle", "b");
    let _server = Server::start();
    wait_for_serial(serial);
    assert_refused("a");
    drop(settings);

    let serial = create("tagged", "a");
    let (port, requests) = serve_tagged(fs::read("tagged").unwrap());
    let _settings = polling(&format!("http://127.0.0.1:{port}/"), "root");
    wait_until("the daemon sends the tag", || {
        requests.try_iter().any(|is_known| is_known)
    });
    assert_eq!(wait_for("current", "")["bundle"]["serial"], serial);
    assert_runs("a");
}

pub(super) fn a_private_server_gets_its_token_and_the_pause_that_it_asks_for() {
    const PAUSE: Duration = Duration::from_secs(4);
    let directory = enter_test_directory();
    programs(&["a"]);
    let serial = create("bundle", "a");
    fs::write("token", "secret\n").unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let file = fs::read("bundle").unwrap();
    let server = thread::spawn(move || {
        let busy = format!("429 Too Many Requests\r\nRetry-After: {}", PAUSE.as_secs());
        [(&*busy, &[][..]), ("200 OK", &file)].map(|(status, body)| {
            let (mut stream, _) = listener.accept().unwrap();
            let (time, head) = (Instant::now(), request_head(&stream));
            respond(&mut stream, status, body);
            (time, head.contains(&"authorization: Bearer secret".into()))
        })
    });
    let _settings = configured(&format!(
        "[bundle]\nsource = 'http://{address}/'\ninterval = '1s'\ntoken_file = '{directory}/token'"
    ));
    wait_for_serial(serial);
    assert_runs("a");
    let [(first, true), (second, true)] = server.join().unwrap() else {
        panic!("a request had no token");
    };
    assert!(second - first >= PAUSE, "{:?}", second - first);
}
