//! Every CRL that is given either counts, as it does for openssl, or is named.

use proptest::prelude::*;

use super::Lab;
use crate::seeded;

/// `respell NAME SUBJECT MASK`: NAME is the authority `root` again, with its key, under another
/// subject. The mask chooses the string type.
const RESPELL: &str = r#"
    respell() {
        printf '[req]\ndistinguished_name=dn\nstring_mask=MASK:%s\n[dn]\n' "$3" >"$1.req.conf"
        [ -e "$1.key" ] || cp root.key "$1.key"
        openssl req -x509 -config "$1.req.conf" -utf8 -key root.key -subj "$2" -out "$1.pem" \
            -addext basicConstraints=critical,CA:TRUE -addext subjectKeyIdentifier=hash
    }"#;

/// A subject and a string mask. Most are the same name; `Acme Roots` and `AcmeRoot` are others.
fn spelling() -> impl Strategy<Value = (String, &'static str)> {
    let subject = "/O=[Zz]ürich/CN= ?[Aa][Cc]me( | |  |   |)[Rr]oot( |||s)";
    // TeletexString, BMPString, UniversalString, UTF8String, and PrintableString where it fits.
    let masks = ["0x4", "0x800", "0x900", "0x2000", "0x2002"];
    (subject, prop::sample::select(masks.to_vec()))
}

#[test]
fn a_crl_revokes_under_the_same_spellings_of_its_issuer_as_for_openssl() {
    let lab = Lab::new();
    lab.sh(&format!(
        "{RESPELL}; respell root '/O=Zürich/CN=Acme Root' 0x2000; signer vendor root; sign program"
    ));
    let outcomes = std::cell::RefCell::new(Vec::new());
    proptest!(seeded(24), |((subject, mask) in spelling())| {
        let openssl = lab.sh(&format!(
            "{RESPELL}; respell twin '{subject}' {mask}; rm -f twin.index; crl twin vendor
            openssl verify -crl_check -CAfile root.pem -CRLfile twin.crl vendor.pem 2>&1 || :"
        ));
        let revokes = openssl.contains("certificate revoked");
        outcomes.borrow_mut().push(revokes);
        for trusted in ["root", "vendor"] {
            let arguments = format!("program --trust {trusted}.pem --crl twin.crl");
            if revokes {
                lab.faulty(&arguments, "revoked");
            } else {
                lab.fails(&format!("binauth signature verify {arguments}"), 1, "was not used");
            }
        }
        // So does a chain lead to that authority.
        prop_assert_eq!(&lab.verify("program --trust twin.pem")["valid"], revokes);
    });
    let outcomes = outcomes.into_inner();
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn a_crl_among_certificates_counts_or_is_declined() {
    let lab = Lab::new();
    let create = "binauth bundle create --key vendor.key --cert vendor.pem --serial 1 --output b";
    lab.sh(&format!(
        "sign program; {create}; crl root; cat root.pem root.crl >both.pem"
    ));
    lab.valid("program --trust both.pem");
    lab.sh(
        "binauth bundle show --trust both.pem b; crl root vendor; cat root.pem root.crl >both.pem",
    );
    lab.faulty("program --trust both.pem", "revoked");
    lab.fails("binauth bundle show --trust both.pem b", 1, "revoked");

    lab.sh(&format!(
        "{create} --signer root.pem; sign script --cert root.pem"
    ));
    for script in [
        &format!("{create} --signer both.pem"),
        "sign script --cert both.pem",
    ] {
        lab.fails(script, 1, "both.pem holds a CRL");
    }
    lab.fails(
        "head -n -1 both.pem >cut.pem; binauth signature verify program --trust cut.pem",
        3,
        "a PEM block is cut short",
    );
}

#[test]
fn a_crl_that_fits_no_certificate_is_named() {
    let lab = Lab::new();
    lab.sh("sign program; authority other; crl other; mkdir impostor
        (cd impostor; authority root; crl root); cat root.pem other.crl >mixed.pem
        binauth bundle create --key vendor.key --cert vendor.pem --serial 1 --output b");
    lab.valid("program --trust root.pem other.pem --crl other.crl");
    for command in [
        "signature verify program --trust root.pem --crl other.crl",
        "signature verify program --trust root.pem --crl impostor/root.crl",
        "bundle show b --trust mixed.pem",
    ] {
        lab.fails(&format!("binauth {command}"), 1, "was not used");
    }
}

#[test]
fn a_crl_may_be_signed_with_rsa_pss() {
    let lab = Lab::new();
    lab.sh(
        "openssl genrsa -out root.key 2048; authority root; signer vendor root; sign program
        signer sound root; binauth sign script --key sound.key --cert sound.pem
        ca root -revoke vendor.pem",
    );
    let write = |options: &str| {
        lab.sh(&format!(
            "ca root -gencrl -sigopt rsa_padding_mode:pss {options} | openssl crl -outform DER -out crl
            openssl crl -in crl -CAfile root.pem -noout 2>&1 | grep -q 'verify OK'"
        ));
    };
    for digest in ["sha256", "sha384", "sha512"] {
        write(&format!("-md {digest} -sigopt rsa_pss_saltlen:digest"));
        lab.faulty("program --trust root.pem --crl crl", "revoked");
        lab.valid("script --trust root.pem --crl crl");
        lab.sh("flip crl $(($(wc -c <crl) - 1))");
        lab.faulty("script --trust root.pem --crl crl", "untrusted");
    }
    for (options, cause) in [
        ("-sigopt rsa_pss_saltlen:max", "salt"),
        (
            "-sigopt rsa_pss_saltlen:digest -sigopt rsa_mgf1_md:sha384",
            "mask",
        ),
        ("-md sha1", "SHA-1"),
    ] {
        write(options);
        lab.fails(
            "binauth signature verify script --trust root.pem --crl crl",
            3,
            cause,
        );
    }
}

#[test]
fn openssls_trust_settings_are_not_dropped() {
    let lab = Lab::new();
    lab.sh(
        "sign program; openssl x509 -in root.pem -setalias root -trustout -out named.pem
        openssl x509 -in root.pem -addreject codeSigning -trustout -out rejected.pem",
    );
    lab.valid("program --trust named.pem");
    lab.fails(
        "binauth signature verify program --trust rejected.pem",
        3,
        "trust settings",
    );
}
