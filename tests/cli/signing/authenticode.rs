//! PE files that osslsigncode and sbsign sign.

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

#[test]
fn a_trusted_timestamp_outlasts_the_certificate() {
    let lab = Lab::new();
    lab.sh(&format!(
        "pe plain; signer vendor root -enddate 20210101000000Z
        clock ours root; authority other; clock theirs other
        stamp() {{ {SIGN} -TSA-certs $2.pem -TSA-key $2.key -TSA-time $3 -in plain -out $1; }}
        {SIGN} -in plain -out bare
        stamp timely ours 1600000000; stamp late ours 1700000000; stamp foreign theirs 1600000000"
    ));
    agree(&lab, "timely", "root.pem", None);
    assert_eq!(
        lab.valid("timely --trust root.pem")["timestamp"],
        "2020-09-13T12:26:40Z"
    );
    for file in ["bare", "late", "foreign"] {
        agree(&lab, file, "root.pem", Some("expired"));
    }
    lab.valid("foreign --trust root.pem other.pem");

    lab.sh("LC_ALL=C sed s/20231114221320Z/20201114221320Z/ late >backdated; ! cmp late backdated");
    lab.faulty("backdated --trust root.pem", "expired");
    lab.sh("crl root ours; mv root.crl clock.crl; crl root vendor");
    lab.faulty("timely --trust root.pem --crl clock.crl", "expired");
    lab.faulty("timely --trust root.pem --crl root.crl", "revoked");
}
