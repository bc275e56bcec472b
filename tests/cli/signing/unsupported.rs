//! What openssl accepts and binauth cannot check is `unsupported`, with its cause.

use super::Lab;

impl Lab {
    /// `script` makes the chain of `vendor`, with any intermediates in `middle.pem`.
    #[track_caller]
    fn unsupported_chain(&self, script: &str, cause: &str) {
        self.sh(&format!(
            "cp root.pem middle.pem; {script}; sign script --cert middle.pem
            openssl verify -CAfile root.pem -untrusted middle.pem vendor.pem"
        ));
        let detail = self.faulty("script --trust root.pem", "unsupported");
        assert!(detail.contains(cause), "{script}: {detail}");
    }
}

#[test]
fn extensions_that_cannot_be_checked_are_named() {
    let lab = Lab::new();
    let signer =
        |issuer: &str, extension: &str| format!("issue vendor {issuer} \"$CODE\n{extension}\"");
    let middle = |extension: &str| format!("issue middle root \"$AUTHORITY\n{extension}\"");
    let policy = "certificatePolicies=critical,2.23.140.1.4.1";
    let within = "nameConstraints=critical,permitted;dirName:within\n[within]\nCN=vendor";
    let mail = middle("nameConstraints=critical,permitted;email:example.org");
    for (script, cause) in [
        (signer("root", policy), "certificatePolicies"),
        (
            middle(policy) + "; signer vendor middle",
            "\"CN=middle\" has the critical",
        ),
        (
            middle(within) + "; signer vendor middle",
            "nameConstraints on directory names",
        ),
        (
            format!(
                "{mail}; {}",
                signer("middle", "subjectAltName=email:a@example.org")
            ),
            "nameConstraints on names other",
        ),
    ] {
        lab.unsupported_chain(&script, cause);
    }

    let constraint =
        "nameConstraints=critical,permitted;email:example.org,permitted;DNS:example.org";
    let named = |name: &str| {
        let signer = signer("middle", &format!("subjectAltName=DNS:{name}"));
        lab.sh(&format!(
            "{}; {signer}; sign script --cert middle.pem",
            middle(constraint)
        ));
    };
    named("a.example.org");
    lab.valid("script --trust root.pem");
    named("example.com");
    let detail = lab.faulty("script --trust root.pem", "untrusted");
    assert!(detail.ends_with("may not vouch for that name"), "{detail}");
}

#[test]
fn an_authoritys_key_or_scheme_that_cannot_be_checked_is_named() {
    let lab = Lab::new();
    for (make_key, options, cause) in [
        ("EC -pkeyopt ec_paramgen_curve:P-521", "", "P-521"),
        ("ed448", "", "Ed448"),
        (
            "EC -pkeyopt ec_paramgen_curve:P-384",
            "-md sha512",
            "ECDSA with SHA-512",
        ),
        ("RSA -pkeyopt rsa_keygen_bits:1024", "", "under 2048 bits"),
        (
            "RSA",
            "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max",
            "salt",
        ),
    ] {
        let chain = format!(
            "openssl genpkey -algorithm {make_key} -out middle.key; authority middle root
            signer vendor middle {options}"
        );
        lab.unsupported_chain(&chain, cause);
        assert!(
            lab.faulty("script --trust middle.pem", "unsupported")
                .contains(cause)
        );
        lab.valid("script --trust vendor.pem");
    }
}

#[test]
fn an_intermediate_whose_name_is_spelt_otherwise_can_be_trusted_itself() {
    let lab = Lab::new();
    let chain = "authority middle root; cp middle.key MIDDLE.key; authority MIDDLE root
        signer vendor MIDDLE";
    lab.unsupported_chain(chain, "spells the name");
    lab.valid("script --trust middle.pem");
}

#[test]
fn ber_is_named() {
    let lab = Lab::new();
    lab.sh("sign script");
    lab.valid("script --trust root.pem");
    let der = lab.read("script.p7s");
    lab.write("script.p7s", &[&[0x30, 0x80], &der[4..], &[0, 0]].concat());
    lab.sh(
        "openssl cms -verify -binary -noverify -inform DER -in script.p7s -content script
        { echo -----BEGIN CMS-----; base64 script.p7s; echo -----END CMS-----; } >armoured",
    );
    for signature in ["script.p7s", "armoured"] {
        let arguments = format!("script --trust root.pem --signature {signature}");
        assert!(lab.faulty(&arguments, "unsupported").contains("BER"));
    }
}

#[test]
fn an_rsa_key_that_cannot_sign_is_told_from_a_strangers() {
    let lab = Lab::new();
    for (option, cause) in [
        ("bits:2560", "of 2560 bits"),
        ("pubexp:3", "exponent is under 65537"),
        ("primes:3", "more than two primes"),
    ] {
        lab.sh(&format!(
            "openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_{option} -out vendor.key
            signer vendor root"
        ));
        lab.fails("sign script", 3, cause);
    }
    lab.fails(
        "openssl genrsa -out vendor.key 2048; sign script",
        3,
        "not the key of",
    );
    lab.sh("signer vendor root; sign script");
    lab.valid("script --trust root.pem");
}
