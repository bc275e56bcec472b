//! The measurement list and its quote.

use std::fs;

use rustix::fs::SealFlags;
use serde_json::{Value, json};

use crate::support::*;

pub(super) const NONCE: &str = "00112233445566778899aabbccddeeff";

/// The entries of a list that is complete.
#[track_caller]
pub(super) fn entries() -> Vec<Value> {
    let mut lines = binauth!("attest", "--json").succeeds().json_lines();
    let end = lines.pop().unwrap();
    assert_eq!(
        end,
        json!({"kind": "end", "entries": lines.len(), "complete": true})
    );
    lines
}

fn about(entries: &[Value], path: &str) -> Vec<Value> {
    let entries = entries.iter().filter(|entry| entry["path"] == path);
    Vec::from_iter(entries.map(|entry| json!([entry["kind"], entry["sha256"]])))
}

#[track_caller]
fn assert_incomplete(cause: &str) {
    let lines = binauth!("attest", "--json").exits(1).json_lines();
    assert!(
        lines
            .iter()
            .any(|line| line["kind"] == "gap" && line["detail"] == cause)
    );
    assert_eq!(lines.last().unwrap()["complete"], false);
    assert_ne!(status()["warnings"], json!([]));
    assert_eq!(metric("binauth_measurements_complete"), 0.0);
}

pub(super) fn a_list_that_begins_after_boot_says_so() {
    binauth!("attest").exits(3).says("no measurement list");
    let [small, sparse] = [b"a", b"b"].map(|content| memfd(content, SealFlags::empty()));
    sparse.set_len(1 << 40).unwrap();
    let audit = auditing();
    let _mapped = [&small, &sparse].map(|file| Mapping::code(path_of(file)).unwrap());
    drop(audit);
    sh(
        "printf '[attestation]\\nmeasure = true\\n' >/etc/binauth/conf.d/measure.toml; binauth reload",
    );
    assert_incomplete("measuring began after boot");
    let mut running = binauth!("attest", "--json").json_lines();
    running.retain(|entry| entry["path"].to_string().contains("/memfd:"));
    let mut digests = Vec::from_iter(running.iter().map(|entry| entry["sha256"].as_str()));
    digests.sort();
    assert_eq!(
        digests,
        [None, Some(&*sh("printf a | sha256sum | cut -c-64"))]
    );
}

pub(super) fn each_file_is_listed_once_and_in_order() {
    let path = PROGRAM.enrolled(enter_test_directory() + "/a");
    let serial = status()["serial"].clone();
    assert!(about(&entries(), &path).is_empty());
    let first = digest(&path);
    assert_runs(&path);
    assert_runs(&path);
    assert_refused(PROGRAM.unenrolled(&path));
    enroll(&path);
    assert_eq!(try_run(&path).as_deref(), Ok(B));

    let entries = entries();
    assert_eq!(
        about(&entries, &path),
        [json!(["ran", first]), json!(["ran", digest(&path)])]
    );
    let change = entries.iter().position(|entry| entry["serial"] == serial);
    assert!(change.is_some() && change < entries.iter().position(|entry| entry["path"] == path));
    assert_eq!(metric("binauth_measurements_complete"), 1.0);
    // It ran before the hooks did.
    assert_eq!(
        about(&entries, "/usr/lib/systemd/systemd")[0][1],
        digest("/proc/1/exe")
    );
}

pub(super) fn a_change_of_policy_keeps_its_place() {
    enter_test_directory();
    many_scripts("many", 100);
    sh("binauth enroll many; for script in many/*; do $script; done; binauth revoke many");
    let entries = entries();
    let is_script = |entry: &Value| {
        entry["path"]
            .as_str()
            .is_some_and(|path| path.contains("/many/"))
    };
    let mut policies = (0..entries.len()).filter(|&index| entries[index]["kind"] == "policy");
    let (revoked, enrolled) = (policies.next_back().unwrap(), policies.next_back().unwrap());
    assert_eq!(
        entries[enrolled..revoked]
            .iter()
            .filter(|entry| is_script(entry))
            .count(),
        100
    );
}

pub(super) fn a_user_has_a_file_measured_and_the_pcr_follows() {
    let entry = user_sh("binauth attest measure --json /etc/hostname")
        .succeeds()
        .json();
    assert_eq!(
        (&entry["uid"], &entry["sha256"]),
        (&json!(USER), &json!(digest("/etc/hostname")))
    );
    user_sh("binauth attest measure /etc/shadow").exits(1);
    user_sh("binauth attest measure /proc/1/stat")
        .exits(3)
        .says("local filesystem");
    user_sh("binauth attest").exits(3).says("only root");
    wait_until("the PCR holds the end of the chain", || {
        let value = sh("tpm2_pcrread sha256:13").to_lowercase();
        value.ends_with(entries().last().unwrap()["chain"].as_str().unwrap())
    });
    assert_eq!(about(&entries(), "/etc/hostname")[0][0], "requested");
}

fn write_hex(path: &str, hex: &Value) {
    let pairs = hex.as_str().unwrap().as_bytes().chunks(2);
    let bytes = pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap());
    fs::write(path, Vec::from_iter(bytes)).unwrap();
}

fn report() -> Vec<Value> {
    let attested = binauth!("attest", "--json", "--nonce", NONCE);
    fs::write("report", &attested.stdout).unwrap();
    attested.json_lines()
}

pub(super) fn tpm2_checkquote_agrees() {
    enter_test_directory();
    sh("binauth attest key >key.pem");
    let [.., last, end] = &report()[..] else {
        panic!("no entries");
    };
    write_hex("message", &end["quote"]["message"]);
    write_hex("signature", &end["quote"]["signature"]);
    let check =
        "tpm2_checkquote -u key.pem -g sha256 -m message -s signature -f pcr -l sha256:13 -q";
    write_hex("pcr", &last["chain"]);
    sh(&format!("{check} {NONCE}"));
    fs::write("pcr", [0; 32]).unwrap();
    try_sh(&format!("{check} {NONCE}")).fails();
}

pub(super) fn verify_names_what_the_bundle_lacks() {
    let directory = enter_test_directory();
    let [shipped, local, audited] =
        ["shipped", "local", "audited"].map(|name| format!("{directory}/{name}"));
    write_executable(&shipped, &PROGRAM.saying("delta"));
    sh("binauth attest key >key.pem
        binauth backup backup
        openssl req -x509 -newkey ed25519 -nodes -subj /CN=fleet -keyout signer.key -out signer.pem \
            -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=codeSigning
        binauth trust add --for bundles signer.pem
        binauth bundle create --key signer.key --cert signer.pem --serial 1 --output bundle shipped");
    // As a user, who can reach neither the list nor the TPM.
    let verify = || {
        report();
        let verified = user_sh(&format!(
            "cd {directory}; binauth attest verify --json report --key key.pem --nonce {NONCE} \
             --bundle bundle --backup backup"
        ));
        let found = verified.json_lines();
        verified.exits(i32::from(!found.is_empty()));
        assert_eq!(verified.stderr, "");
        Vec::from_iter(
            found
                .iter()
                .map(|line| json!([line["difference"], line["path"]])),
        )
    };
    sh("chmod a+r backup bundle key.pem; binauth bundle apply bundle; ./shipped");
    assert_eq!(verify(), [] as [Value; 0]);

    write_executable(&local, &PROGRAM.saying("gamma"));
    write_executable(&audited, &PROGRAM.saying("omega"));
    sh(
        "binauth enroll local; ./local; binauth mode audit; ./audited; binauth mode enforce
        binauth bundle remove",
    );
    let expected = [
        json!(["not-enrolled", local]),
        json!(["not-enrolled", audited]),
        json!(["other-bundle", null]),
    ];
    assert_eq!(verify(), expected);
}

pub(super) fn what_an_exception_lets_through_is_listed() {
    let directory = enter_test_directory();
    let [built, pinned] = ["work/a", "pinned"].map(|name| format!("{directory}/{name}"));
    let _settings = configured(&format!("profile.host.workspaces = ['{directory}/work']"));
    write_executable(&built, &PROGRAM.saying(A));
    assert_runs(&built);
    let audit = auditing();
    sh("echo one >pinned; binauth enroll --pin pinned; echo two >pinned; cat pinned");
    sh("binauth revoke pinned");
    drop(audit);
    let entries = entries();
    assert_eq!(about(&entries, &built), [json!(["ran", null])]);
    assert!(about(&entries, &pinned).contains(&json!(["would-deny", digest(&pinned)])));
}

pub(super) fn a_restart_loses_nothing_and_a_crash_is_admitted() {
    let path = PROGRAM.enrolled(enter_test_directory() + "/a");
    sh("systemctl stop binauthd");
    // More refusals than the ring buffer holds.
    let stranger = PROGRAM.unenrolled("b");
    (0..1500).for_each(|_| assert_refused(stranger));
    assert_runs(&path);
    sh(RESTART);
    assert_eq!(about(&entries(), &path).len(), 1);
    binauth!("attest", "--nonce", NONCE).succeeds();

    sh(&format!("systemctl kill --signal=KILL binauthd; {RESTART}"));
    assert_incomplete("binauthd did not stop in good order");
}

pub(super) fn hooks_that_were_detached_are_admitted() {
    sh("systemctl stop binauthd; rm -r /sys/fs/bpf/binauth");
    sh(RESTART);
    assert_incomplete("the hooks were detached, or replaced by an incompatible version");
}

pub(super) fn a_full_ring_buffer_is_admitted() {
    enter_test_directory();
    many_scripts("many", 1500);
    sh(&format!(
        "binauth enroll many; systemctl stop binauthd; for script in many/*; do $script; done; {RESTART}"
    ));
    assert_incomplete("the kernel's ring buffer was full");
}

pub(super) fn the_list_needs_no_tpm_and_a_quote_does() {
    assert_eq!(
        about(
            &binauth!("attest", "--json").json_lines(),
            "/usr/bin/binauth"
        )
        .len(),
        1
    );
    binauth!("attest", "--nonce", NONCE).exits(3).says("no TPM");
}
