//! Which signers are trusted, and the fault when one is not.

use serde_json::json;

use super::Lab;

const IN_2021: &str = "-enddate 20210101000000Z";

#[test]
fn unsigned_altered_and_untrusted_are_told_apart() {
    let lab = Lab::new();
    lab.faulty("program --trust root.pem", "unsigned");
    lab.faulty("script --trust root.pem", "unsigned");
    lab.sh("sign program; mkdir impostor; (cd impostor; authority root); authority other");
    lab.valid("program --trust other.pem root.pem");
    lab.valid("--trust root.pem program");
    lab.faulty("program --trust other.pem", "untrusted");
    lab.faulty("program --trust impostor/root.pem", "untrusted");
    lab.sh("flip program 9000");
    lab.faulty("program --trust root.pem", "altered");
}

#[test]
fn a_chain_needs_its_intermediates_and_they_must_be_authorities() {
    let lab = Lab::new();
    lab.sh("signer forged vendor; binauth sign script --key forged.key --cert forged.pem --cert vendor.pem");
    lab.faulty("script --trust root.pem", "untrusted");
    lab.faulty("script --trust vendor.pem", "untrusted");

    lab.sh("authority middle root; signer vendor middle; sign program");
    lab.faulty("program --trust root.pem", "untrusted");
    lab.valid("program --trust middle.pem");
    lab.sh("sign program --cert middle.pem");
    let report = lab.valid("program --trust root.pem");
    assert_eq!(report["issuers"], json!(["CN=middle", "CN=root"]));
}

#[test]
fn every_certificate_must_be_meant_for_code() {
    let lab = Lab::new();
    for extensions in [
        "extendedKeyUsage=serverAuth",
        "keyUsage=digitalSignature",
        "extendedKeyUsage=codeSigning\nkeyUsage=keyEncipherment",
    ] {
        lab.sh(&format!("issue vendor root '{extensions}'; sign program"));
        lab.faulty("program --trust root.pem", "wrong-usage");
    }
    for extension in ["extendedKeyUsage=serverAuth", "keyUsage=cRLSign"] {
        lab.sh(&format!(
            "issue middle root 'basicConstraints=CA:TRUE\n{extension}'
            signer vendor middle; sign program --cert middle.pem"
        ));
        lab.faulty("program --trust root.pem", "wrong-usage");
        lab.valid("program --trust vendor.pem");
    }
}

#[test]
fn a_self_signed_certificate_vouches_for_itself() {
    let lab = Lab::new();
    lab.sh("openssl req -x509 -key vendor.key -subj /CN=solo -out vendor.pem; sign program");
    assert_eq!(
        lab.valid("program --trust vendor.pem")["issuers"],
        json!([])
    );
    lab.faulty("program --trust root.pem", "untrusted");
}

#[test]
fn a_certificate_signed_with_sha1_is_refused_by_name() {
    let lab = Lab::new();
    lab.sh("signer vendor root -md sha1; sign program");
    assert!(
        lab.faulty("program --trust root.pem", "weak-digest")
            .contains("SHA-1")
    );
    lab.valid("program --trust vendor.pem");
}

#[test]
fn validity_is_checked_along_the_chain() {
    let lab = Lab::new();
    lab.sh(&format!(
        r#"signer vendor root {IN_2021}; sign program; authority other
        issue middle root "$AUTHORITY" {IN_2021}; signer vendor middle; sign script --cert middle.pem"#
    ));
    for file in ["program", "script"] {
        lab.faulty(&format!("{file} --trust root.pem"), "expired");
        lab.faulty(&format!("{file} --trust other.pem"), "untrusted");
        lab.faulty(
            &format!("{file} --trust root.pem --at 2019-12-31"),
            "not-yet-valid",
        );
        lab.valid(&format!("{file} --trust root.pem --ignore-expiry"));
    }
    for time in [
        "2020-06-01",
        "2021-01-01T00:00:00Z",
        "2021-01-01T01:00+01:00",
    ] {
        lab.valid(&format!("program --trust root.pem --at {time}"));
    }
    lab.faulty(
        "program --trust root.pem --at 2021-01-01T00:00:01Z",
        "expired",
    );
    lab.fails(
        "binauth signature verify program --trust root.pem --at soon",
        2,
        "--at",
    );
}

#[test]
fn a_crl_revokes_signers_and_intermediates() {
    let lab = Lab::new();
    lab.sh(
        "authority middle root; signer vendor middle; signer bystander middle
        sign program --cert middle.pem; crl root; crl middle bystander",
    );
    lab.valid("program --trust root.pem --crl root.crl --crl middle.crl");
    lab.sh("crl root middle; crl middle vendor; openssl crl -in middle.crl -outform DER -out middle.der");
    for arguments in [
        "--trust root.pem --crl root.crl",
        "--trust root.pem --crl middle.der",
        "--trust root.pem --crl middle.crl --at 2020-02-01",
        "--trust vendor.pem --crl middle.crl",
    ] {
        lab.faulty(&format!("program {arguments}"), "revoked");
    }
}

#[test]
fn a_damaged_crl_is_not_passed_over() {
    let lab = Lab::new();
    lab.sh("sign program; crl root; openssl crl -in root.crl -outform DER -out root.der");
    lab.valid("program --trust root.pem --crl root.der");
    lab.sh("flip root.der $(($(wc -c <root.der) - 1))");
    lab.faulty("program --trust root.pem --crl root.der", "untrusted");
    lab.fails(
        "binauth signature verify program --trust root.pem --crl root.pem",
        3,
        "holds no CRL",
    );
}
