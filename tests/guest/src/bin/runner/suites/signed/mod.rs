//! Enrolment by signature, from `binauth sign` to what the kernel runs.

mod enrolment;
mod watching;
mod withdrawal;

use guest_tests::{Boot, Suite};

use super::strings;
use crate::support::*;

const PRELUDE: &str = r#"
    PATH=$PATH:/opt/tools/usr/bin:/opt/tools/usr/sbin:/opt/tools/sbin
    export OPENSSL_CONF=/opt/tools/etc/ssl/openssl.cnf
    sign_as() { name=$1; shift; binauth sign --key "/pki/$name.key" --cert "/pki/$name.pem" "$@"; }
    sign() { sign_as vendor "$@"; }"#;

pub(super) fn suite() -> Suite {
    Suite {
        name: "signed".into(),
        downloads: strings(&[
            "libcap2-bin",
            "openssl",
            "sbsigntool",
            "shim-helpers-amd64-signed",
        ]),
        boots: vec![Boot {
            modules: strings(&["binfmt_misc"]),
            tests: tests![
                #[step]
                trust_an_authority,
                enrolment::only_what_a_trusted_signer_signed_runs,
                enrolment::a_terminal_is_asked_first,
                enrolment::a_signer_is_held_to_its_paths_and_ids,
                enrolment::only_signed_privileges_are_allowed,
                enrolment::an_older_version_needs_the_administrators_word,
                enrolment::a_pe_file_runs_through_binfmt_misc,
                withdrawal::a_crl_withdraws_what_it_revokes,
                withdrawal::a_removed_signer_takes_its_records_along,
                withdrawal::expiry_does_what_the_setting_says,
                watching::an_agent_updates_itself,
                withdrawal::a_certificate_replaced_offline_is_detected,
            ],
            ..Boot::default()
        }],
        ..Suite::default()
    }
}

/// Runs a script that has `sign`, `sign_as NAME`, the downloaded tools and the functions of pki.sh.
#[track_caller]
fn vendor_sh(script: &str) -> String {
    sh(&[PKI, PRELUDE, script].join("\n"))
}

/// Writes A to each of `paths`, unsigned and not enrolled.
fn programs(paths: &[&str]) {
    for path in paths {
        write_executable(path, &PROGRAM.saying(A));
    }
}

#[track_caller]
fn enroll_signed(path: &str) -> Finished {
    binauth!("enroll", "--signed", path)
}

fn trust_an_authority() {
    sh("for deb in /share/debs/*.deb; do dpkg-deb --extract $deb /opt/tools; done");
    enroll("/opt/tools");
    vendor_sh(
        "mkdir /pki; cd /pki; authority root; signer vendor root; signer stranger stranger
        issue web root extendedKeyUsage=serverAuth",
    );
    binauth!("trust", "add", "/pki/web.pem")
        .exits(1)
        .says("codeSigning");
    binauth!("trust", "add", "/pki/root.key")
        .exits(3)
        .says("holds no certificate");
    user_sh("binauth trust add /pki/root.pem")
        .exits(3)
        .says("only root");
    let add = || {
        binauth!("trust", "add", "--json", "/pki/root.pem")
            .succeeds()
            .json()
    };
    assert_eq!(add()["changed"], true);
    assert_eq!(add()["changed"], false);
    let listed = binauth!("trust", "list", "--json").succeeds().json();
    assert_eq!(listed["subject"], "CN=root");
    let fingerprint =
        vendor_sh("openssl x509 -in /pki/root.pem -outform DER | sha256sum | cut -c-64");
    assert_eq!(listed["fingerprint"], fingerprint);
}
