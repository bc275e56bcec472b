//! PE files that osslsigncode and sbsign sign.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use super::Lab;

const SIGN: &str = "osslsigncode sign -certs vendor.pem -key vendor.key";

/// Asserts that we and osslsigncode both accept, or both refuse, as `fault` says.
#[track_caller]
fn agree(lab: &Lab, file: &str, root: &str, fault: Option<&str>) {
    let arguments = format!("{file} --trust {root}");
    match fault {
        Some(fault) => drop(lab.faulty(&arguments, fault)),
        None => assert_eq!(lab.valid(&arguments)["format"], "authenticode"),
    }
    let theirs = lab.try_sh(&format!(
        "osslsigncode verify -CAfile {root} -TSA-CAfile {root} -in {file}"
    ));
    assert_eq!(theirs.status.success(), fault.is_none(), "{theirs:?}");
}

#[test]
fn we_agree_with_osslsigncode_on_both_widths() {
    let lab = Lab::new();
    lab.sh("authority other");
    for (width, digest) in [("i386pep", "sha256"), ("i386pe", "sha384")] {
        lab.sh(&format!(
            "rm -f signed; pe plain {width}; {SIGN} -h {digest} -in plain -out signed"
        ));
        agree(&lab, "plain", "root.pem", Some("unsigned"));
        agree(&lab, "signed", "root.pem", None);
        agree(&lab, "signed", "other.pem", Some("untrusted"));
        lab.sh(
            "cp signed longer; echo more >>longer; head -c -9 signed >shorter; flip signed 1030",
        );
        agree(&lab, "signed", "root.pem", Some("altered"));
        lab.faulty("longer --trust root.pem", "altered");
        lab.faulty("shorter --trust root.pem", "malformed");
    }
}

#[test]
fn we_agree_with_sbverify_on_several_signatures() {
    let lab = Lab::new();
    lab.sh("pe plain; authority other; cp plain signed
        for name in first second; do
            openssl genrsa -out $name.key 2048; signer $name $name
            sbsign --key $name.key --cert $name.pem --output signed signed
        done
        sbverify --cert first.pem signed; sbverify --cert second.pem signed");
    lab.valid("signed --trust first.pem");
    lab.valid("signed --trust second.pem");
    lab.fails("sbverify --cert other.pem signed", 1, "failed");
    lab.faulty("signed --trust other.pem", "untrusted");
}

#[test]
fn a_nested_signature_counts_where_the_outer_one_is_weak() {
    let lab = Lab::new();
    lab.sh(&format!(
        "pe plain; {SIGN} -h sha1 -in plain -out weak; {SIGN} -h sha256 -nest -in weak -out both"
    ));
    assert!(
        lab.faulty("weak --trust root.pem", "weak-digest")
            .contains("SHA-1")
    );
    agree(&lab, "both", "root.pem", None);
    lab.sh("flip both 1030");
    agree(&lab, "both", "root.pem", Some("altered"));
}

/// Has osslsigncode sign `plain` as `file`, and answers its one request for a timestamp as `clock`.
fn sign_with_timestamp(lab: &Lab, file: &str, clock: &str) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut request = BufReader::new(listener.accept().unwrap().0);
            let headers = request.by_ref().lines().map(Result::unwrap);
            let lengths = (headers.take_while(|line| !line.is_empty()))
                .filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            let mut query = vec![0; lengths.last().unwrap()];
            request.read_exact(&mut query).unwrap();
            lab.write("query", &query);
            lab.sh(&format!("stamp {clock} -out reply"));
            let reply = lab.read("reply");
            let head = format!(
                "HTTP/1.0 200 OK\r\nContent-Type: application/timestamp-reply\r\n\
                 Content-Length: {}\r\n\r\n",
                reply.len()
            );
            (request
                .get_mut()
                .write_all(&[head.as_bytes(), &reply].concat()))
            .unwrap();
        });
        let signing = lab.try_sh(&format!(
            "unset http_proxy HTTP_PROXY; {SIGN} -ts http://{address}/ -in plain -out {file}"
        ));
        // Ends the wait for a request that never came.
        let _ = TcpStream::connect(address);
        assert!(signing.status.success(), "{signing:?}");
    });
}

#[test]
fn a_trusted_timestamp_outlasts_the_certificate() {
    let lab = Lab::new();
    lab.sh(&format!(
        "pe plain; clock ours root; authority other; clock theirs other
        signer vendor root -enddate 20900101000000Z; {SIGN} -in plain -out bare"
    ));
    sign_with_timestamp(&lab, "timely", "ours");
    sign_with_timestamp(&lab, "foreign", "theirs");
    let later = |arguments: &str| format!("{arguments} --trust root.pem --at 2095-01-01");
    lab.sh("osslsigncode verify -CAfile root.pem -TSA-CAfile root.pem -time 3950000000 -in timely");
    assert!(lab.valid(&later("timely"))["timestamp"].is_string());
    lab.faulty(&later("bare"), "expired");
    lab.faulty(&later("foreign"), "expired");
    lab.valid(&later("foreign --trust other.pem"));

    lab.sh("crl root ours; mv root.crl clock.crl; crl root vendor");
    lab.faulty(&later("timely --crl clock.crl"), "expired");
    lab.faulty(&later("timely --crl root.crl"), "revoked");
}

#[test]
fn a_late_timestamp_does_not_count_and_cannot_be_backdated() {
    let lab = Lab::new();
    lab.sh("pe plain; clock ours root; signer vendor root -enddate 20210101000000Z");
    sign_with_timestamp(&lab, "late", "ours");
    lab.valid("late --trust root.pem --at 2020-06-01");
    agree(&lab, "late", "root.pem", Some("expired"));
    lab.sh(
        r#"LC_ALL=C sed "s/\x18\x0f$(date -u +%Y)/\x18\x0f2020/" late >backdated
        ! cmp late backdated"#,
    );
    lab.faulty("backdated --trust root.pem", "expired");
}
