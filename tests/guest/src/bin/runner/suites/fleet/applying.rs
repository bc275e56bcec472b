//! `binauth bundle apply`.

use std::fs;

use super::{apply, create, create_as, programs};
use crate::support::*;

pub(super) fn a_bundle_replaces_the_last_and_its_bans_win() {
    enter_test_directory();
    programs(&["first", "second", "stage/bin/staged"]);
    SCRIPT.enrolled("local");
    create("1", "first");
    assert_refused("first");
    assert_eq!(apply("1").succeeds().json()["added"], 1);
    assert_runs("first");
    assert_eq!(apply("1").succeeds().json()["changed"], false);

    let digest = digest("local");
    let serial = create("2.gz", &format!("second --ban {digest}"));
    binauth!("bundle", "diff", "2.gz").says("2 added, 0 changed, 1 removed");
    apply("2.gz").succeeds();
    assert_refused("first");
    assert_runs("second");
    binauth!("revoke", "--undo", "--digest", digest)
        .exits(1)
        .says("belongs to bundle");
    binauth!("undo").exits(1).says("belongs to bundle");
    assert_refused("local");
    assert_eq!(status()["bundle"]["serial"], serial);

    binauth!("revoke", "second").succeeds();
    assert_eq!(metric("binauth_bundle_missing_records"), 1.0);
    apply("2.gz").succeeds();
    assert_runs("second");

    // /bin is a link here.
    let _cleanup = Afterwards("rm /bin/staged");
    sh("cp stage/bin/staged /bin");
    create("3", "--root stage stage/bin");
    apply("3").succeeds();
    assert_runs("/bin/staged");
    assert_runs("local");
    binauth!("bundle", "remove").succeeds();
    assert_refused("/bin/staged");
}

pub(super) fn a_bad_bundle_changes_nothing() {
    enter_test_directory();
    programs(&["a", "b"]);
    create("older", "b");
    create("good", "a");
    apply("good").succeeds();
    create_as("vendor", "wrong-signer", "b");
    create("expired", "b --expires 2020-01-01");
    create("other-role", "b --host-role db");
    create("lock-out", "b --ban $(sha256sum </bin/sh | cut -c-64)");
    create("next", "b");
    sh(r#"sed 's/"size":/"size":1/' next >altered"#);
    let before = status()["serial"].clone();
    for (file, reason) in [
        ("older", "is older than"),
        ("wrong-signer", "not trusted for bundles"),
        ("expired", "expired at"),
        ("other-role", "the role db"),
        ("lock-out", "lock you out"),
        ("altered", "is refused: altered"),
    ] {
        apply(file).exits(1).says(reason);
    }
    binauth!("bundle", "apply", "--dry-run", "next").succeeds();
    assert_eq!(status()["serial"], before);
    assert_runs("a");
    assert_refused("b");
    apply("next").succeeds();
    assert_runs("b");
}

pub(super) fn a_bundle_hands_over_to_the_next_signer() {
    enter_test_directory();
    let _restore =
        Afterwards("binauth trust add --for bundles /pki/fleet.pem; binauth mode enforce");
    create(
        "both",
        "--signer /pki/fleet.pem --signer /pki/vendor.pem --mode audit",
    );
    create_as("vendor", "new", "--signer /pki/vendor.pem --mode enforce");
    create("old", "");
    apply("new").exits(1);
    apply("both").succeeds();
    assert_eq!(status()["mode"], "audit");
    apply("new").succeeds();
    assert_enforcing();
    assert_eq!(status()["signers_expire"], "2099-01-01T00:00:00Z");
    apply("old").exits(1).says("not trusted for bundles");
}

pub(super) fn a_bundle_brings_profiles_and_a_sealed_host_takes_it() {
    let directory = enter_test_directory();
    programs(&["work/a", "mine"]);
    let profiles =
        format!("[profile.lab]\nworkspaces = ['{directory}/work']\n[profile.host]\nsealed = true");
    fs::write("profiles.toml", profiles).unwrap();
    create(
        "sealing",
        "--profiles profiles.toml --signer /pki/fleet.pem",
    );
    create("sealed", "--profiles profiles.toml --user user mine");
    create("open", "");
    let in_lab = || binauth!("run", "--profile", "lab", "--", "work/a");
    in_lab().fails();
    apply("sealing").succeeds();
    in_lab().succeeds().says(A);
    assert_refused("work/a");
    binauth!("enroll", "mine").exits(1).says("sealed");
    binauth!("bundle", "remove").exits(1).says("sealed");
    sh("binauth unseal --for 5m >request; binauth sign request --key /pki/fleet.key --cert /pki/fleet.pem
        binauth unseal request.p7s");
    binauth!("trust", "remove", "/pki/fleet.pem")
        .exits(1)
        .says("a key that can unseal");
    binauth!("seal").succeeds();
    apply("sealed").succeeds();
    user_sh(&format!("{directory}/mine")).succeeds();
    assert_refused("mine");
    assert_eq!(
        binauth!("reload", "--json").succeeds().json()["changed"],
        false
    );
    apply("open").succeeds();
    in_lab().fails();
    enroll("mine");
}

pub(super) fn a_profile_that_begins_to_enforce_is_checked_for_lock_out() {
    enter_test_directory();
    let _restore =
        Afterwards("binauth enroll /usr/sbin/sshd; binauth bundle remove; binauth mode enforce");
    sh("binauth mode audit; binauth revoke --force /usr/sbin/sshd");
    let profile = "[profile.ssh]\nunits = ['ssh.service']\nmode = 'enforce'";
    fs::write("profiles.toml", profile).unwrap();
    create("without", "--profiles profiles.toml");
    create("with", "--profiles profiles.toml /usr/sbin/sshd");
    apply("without").exits(1).says("/usr/sbin/sshd");
    apply("with").succeeds();
}

/// Counts, by tracing, the daemon's writes to BPF maps.
pub(super) fn ten_changes_among_100_000_records_touch_ten() {
    enter_test_directory();
    let _cleanup = Afterwards("binauth bundle remove");
    for (file, changed) in [("1", 0), ("2", 10)] {
        let line = |index: usize| {
            let content = 2 * index + usize::from(index < changed);
            format!("{content:064x}  /opt/many/{}/{index}\n", index / 100)
        };
        fs::write("list", String::from_iter((0..100_000).map(line))).unwrap();
        create(file, "--format sha256sum --list list");
    }
    assert_eq!(apply("1").succeeds().json()["added"], 100_000);

    // The lock-out check writes requests to a map, so a dry run gives the number to subtract.
    let checking = map_writes(|| {
        binauth!("bundle", "apply", "--dry-run", "2").succeeds();
    });
    let applying = map_writes(|| {
        let summary = apply("2").succeeds().json();
        assert_eq!([&summary["added"], &summary["removed"]], [10, 10]);
    });
    let writes = applying - checking;
    // Four for each record that goes, a batch or two for each map, and two for each flight of the canary.
    assert!((42..=70).contains(&writes), "{writes}");
}

fn map_writes(work: impl FnOnce()) -> i32 {
    // Those are BPF_MAP_UPDATE_ELEM, BPF_MAP_DELETE_ELEM and BPF_MAP_UPDATE_BATCH.
    sh(
        "cd /sys/kernel/tracing; : >trace; cd events/syscalls/sys_enter_bpf
        echo 'cmd == 2 || cmd == 3 || cmd == 26' >filter; echo 1 >enable",
    );
    work();
    let count = sh("cd /sys/kernel/tracing; echo 0 >events/enable; grep -c sys_bpf trace");
    count.parse().unwrap()
}
