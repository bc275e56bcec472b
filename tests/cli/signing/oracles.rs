//! Our CMS in other tools, and theirs in ours.

use super::Lab;

const OPENSSL_VERIFY: &str =
    "openssl cms -verify -binary -inform DER -CAfile root.pem -purpose any -out /dev/null";
const OPENSSL_SIGN: &str = "openssl cms -sign -binary -signer vendor.pem -inkey vendor.key";

#[test]
fn openssl_accepts_what_every_form_of_key_signs() {
    let lab = Lab::new();
    lab.sh("openssl genrsa -out rsa.key 2048");
    for make_key in [
        "cp rsa.key vendor.key",
        "openssl rsa -in rsa.key -traditional -out vendor.key",
        "openssl rsa -in rsa.key -outform DER -out vendor.key",
        "openssl ecparam -genkey -name P-256 -out vendor.key",
        "openssl ecparam -genkey -name P-384 | openssl ec -no_public -out vendor.key",
        "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out vendor.key",
        "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out vendor.key",
    ] {
        lab.sh(&format!("{make_key}; signer vendor root"));
        lab.sh("sign program script --id pkg:generic/acme/tool@1; sign module.ko");
        assert_eq!(lab.sh("./program still runs"), "still runs");
        lab.sh(&format!("{OPENSSL_VERIFY} -in script.p7s -content script"));
        for name in ["module.ko", "program"] {
            lab.split(name);
            lab.sh(&format!("{OPENSSL_VERIFY} -in signature -content content"));
            lab.valid(&format!("{name} --trust root.pem"));
        }
        lab.sh("cmp content /bin/echo");
        lab.valid("script --trust root.pem");
    }
}

/// OpenSSL 3.0 has no Ed25519 in CMS.
#[test]
fn gnutls_agrees_on_ed25519() {
    let lab = Lab::new();
    lab.sh("openssl genpkey -algorithm ed25519 -out vendor.key; signer vendor root; sign program");
    lab.valid("program --trust root.pem");
    lab.split("program");
    lab.sh(
        "certtool --p7-verify --inder --infile signature --load-data content \
        --load-ca-certificate root.pem
        certtool --p7-detached-sign --p7-time --infile script --outfile script.p7s \
        --load-privkey vendor.key --load-certificate vendor.pem",
    );
    lab.valid("script --trust root.pem");
    lab.sh("flip script 12");
    lab.faulty("script --trust root.pem", "altered");
}

#[test]
fn we_accept_what_openssl_signs() {
    let lab = Lab::new();
    lab.sh("openssl genrsa -out vendor.key 2048; signer vendor root");
    for options in [
        "-outform DER",
        "-outform PEM",
        "-outform DER -md sha384",
        "-outform DER -md sha512 -noattr",
        "-outform DER -keyid",
        "-outform DER -cades",
    ] {
        lab.sh(&format!(
            "{OPENSSL_SIGN} -in script -out script.p7s {options}"
        ));
        assert_eq!(lab.valid("script --trust root.pem")["format"], "detached");
        lab.sh("flip script 12");
        lab.faulty("script --trust root.pem", "altered");
    }
}

#[test]
fn one_trusted_signer_among_several_is_enough() {
    let lab = Lab::new();
    lab.sh(&format!(
        "authority other; signer second other; authority third
        {OPENSSL_SIGN} -signer second.pem -inkey second.key -in script -outform DER -out script.p7s"
    ));
    assert_eq!(lab.valid("script --trust root.pem")["signer"], "CN=vendor");
    assert_eq!(lab.valid("script --trust other.pem")["signer"], "CN=second");
    lab.faulty("script --trust third.pem", "untrusted");
}

#[test]
fn weak_and_unsupported_algorithms_are_named() {
    let lab = Lab::new();
    lab.sh("openssl genrsa -out vendor.key 2048; signer vendor root");
    for (options, fault, name) in [
        ("-md sha1", "weak-digest", "SHA-1"),
        ("-md sha1 -noattr", "weak-digest", "SHA-1"),
        ("-md md5", "weak-digest", "MD5"),
        ("-keyopt rsa_padding_mode:pss", "unsupported", "PSS"),
        ("-nodetach", "unsupported", "detached"),
    ] {
        lab.sh(&format!(
            "{OPENSSL_SIGN} -in script -outform DER -out script.p7s {options}"
        ));
        assert!(lab.faulty("script --trust root.pem", fault).contains(name));
    }
}

#[test]
fn we_accept_what_sign_file_signs() {
    let lab = Lab::new();
    lab.sh(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=build -keyout build.key \
        -outform DER -out build.der",
    );
    for options in ["sha256", "sha512", "-k sha384"] {
        lab.sh(&format!(
            "$SIGN_FILE {options} build.key build.der module.ko signed.ko
            xz -kf signed.ko; zstd -qf signed.ko; gzip -kf signed.ko"
        ));
        for name in ["signed.ko", "signed.ko.xz", "signed.ko.zst", "signed.ko.gz"] {
            lab.valid(&format!("{name} --trust build.der"));
            lab.faulty(&format!("{name} --trust root.pem"), "untrusted");
        }
    }
    for name in ["signed.ko.xz", "signed.ko.zst", "signed.ko.gz"] {
        lab.sh(&format!("echo more >>{name}"));
        lab.faulty(&format!("{name} --trust build.der"), "altered");
    }
    lab.sh("flip signed.ko 70; $SIGN_FILE sha1 build.key build.der module.ko weak.ko");
    lab.faulty("signed.ko --trust build.der", "altered");
    lab.faulty("weak.ko --trust build.der", "weak-digest");
}

#[test]
fn compressed_modules_are_signed_inside() {
    let lab = Lab::new();
    lab.sh("cp module.ko original");
    for (tool, suffix) in [("xz", "xz"), ("zstd", "zst"), ("gzip", "gz")] {
        let name = format!("module.ko.{suffix}");
        lab.sh(&format!("{tool} <original >{name}"));
        lab.faulty(&format!("{name} --trust root.pem"), "unsigned");
        lab.sh(&format!("sign {name}; {tool} -d <{name} >module.ko"));
        assert_eq!(
            lab.valid(&format!("{name} --trust root.pem"))["format"],
            "appended"
        );
        lab.split("module.ko");
        lab.sh(&format!(
            "cmp content original; {OPENSSL_VERIFY} -in signature -content content"
        ));
    }
}

#[test]
fn only_an_elf_file_may_end_in_its_signature() {
    let lab = Lab::new();
    lab.sh("for file in script program; do $SIGN_FILE sha256 vendor.key vendor.pem $file; done");
    lab.valid("program --trust vendor.pem");
    lab.faulty("script --trust vendor.pem", "unsigned");
}
