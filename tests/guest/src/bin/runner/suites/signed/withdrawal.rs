//! Records last only as long as what they rest on.

use std::fs;

use super::{enroll_signed, programs, vendor_sh};
use crate::support::*;

pub(super) fn a_crl_withdraws_what_it_revokes() {
    enter_test_directory();
    programs(&["stolen", "sound"]);
    // The CRL that revokes spells its issuer's name in capitals.
    vendor_sh(
        "(cd /pki; authority middle root; signer lost middle; crl middle; mv middle.crl empty.crl
            cp middle.key MIDDLE.key; authority MIDDLE root; crl MIDDLE lost; mv MIDDLE.crl middle.crl)
        sign_as lost stolen --cert /pki/middle.pem; sign sound",
    );
    binauth!("trust", "add", "/pki/middle.crl")
        .exits(1)
        .says("--issuer");
    enroll_signed(".").succeeds();
    let preview = binauth!("trust", "add", "--dry-run", "--json", "/pki/middle.crl");
    assert_eq!(preview.succeeds().json()["removed"], 1);
    assert_runs("stolen");

    binauth!("trust", "add", "/pki/middle.crl")
        .succeeds()
        .says("stolen: revoked");
    assert_refused("stolen");
    assert_runs("sound");
    binauth!("trust", "add", "/pki/empty.crl").succeeds();
    enroll_signed("stolen").exits(1).says("revoked");
}

pub(super) fn a_removed_signer_takes_its_records_along() {
    enter_test_directory();
    programs(&["theirs", "ours"]);
    vendor_sh("sign_as stranger theirs; sign ours; binauth trust add /pki/stranger.pem");
    enroll_signed(".").succeeds();
    assert_runs("theirs");
    let fingerprint =
        vendor_sh("openssl x509 -in /pki/stranger.pem -noout -fingerprint -sha256 | cut -d= -f2");
    binauth!("trust", "remove", fingerprint).succeeds();
    assert_refused("theirs");
    assert_runs("ours");

    binauth!("undo").succeeds();
    assert_runs("theirs");
    binauth!("trust", "add", "/pki/stranger.pem", "--path", "/opt").succeeds();
    assert_refused("theirs");
    binauth!("trust", "remove", "/pki/stranger.pem").succeeds();
}

pub(super) fn expiry_does_what_the_setting_says() {
    enter_test_directory();
    programs(&["early", "late", "lasting"]);
    vendor_sh(
        "(cd /pki; signer brief root -enddate $(date -u -d '+10 minutes' +%Y%m%d%H%M%SZ); crl root)
        sign_as brief early late; sign lasting",
    );
    binauth!("enroll", "--signed", "early", "lasting").succeeds();
    sh("date --set='+11 minutes'");
    binauth!("trust", "add", "/pki/root.crl").succeeds();
    assert_runs("early");
    enroll_signed("late").exits(1).says("expired");

    let ignoring = configured("signatures.expiry = 'ignore'");
    enroll_signed("late").succeeds();
    assert_runs("late");

    drop(ignoring);
    let _withdrawing = configured("signatures.expiry = 'withdraw'");
    let _afterwards = Afterwards("systemctl stop binauth-watch");
    sh("systemctl start binauth-watch");
    wait_until("the expired signer's records are gone", || {
        try_run("early").is_err()
    });
    assert_refused("late");
    assert_runs("lasting");
}

pub(super) fn a_certificate_replaced_offline_is_detected() {
    enter_test_directory();
    programs(&["theirs", "ours"]);
    let trusted = || binauth!("trust", "list", "--json").succeeds().json_lines();
    let before = trusted();
    vendor_sh("sign_as stranger theirs; sign ours; systemctl stop binauthd");
    // The same number of bytes, so that nothing but the HMAC can tell.
    let hex =
        vendor_sh("openssl x509 -in /pki/root.pem -outform DER | od -An -v -tx1 | tr -d ' \n'");
    let path = "/var/lib/binauth/store/snapshot";
    let mut snapshot = fs::read(path).unwrap();
    let start = (snapshot.windows(hex.len())).position(|bytes| bytes == hex.as_bytes());
    snapshot[start.unwrap() + hex.len() - 16..][..16].fill(b'0');
    fs::write(path, snapshot).unwrap();

    sh(RESTART);
    binauth!("status").says("recovered from the sled copy");
    assert_eq!(trusted(), before);
    enroll_signed(".").exits(1).says("theirs: untrusted");
    assert_runs("ours");
}
