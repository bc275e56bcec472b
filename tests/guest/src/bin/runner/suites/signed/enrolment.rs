//! `enroll --signed`.

use rustix::io::Errno;
use serde_json::json;

use super::{enroll_signed, programs, vendor_sh};
use crate::support::*;

pub(super) fn only_what_a_trusted_signer_signed_runs() {
    let here = enter_test_directory();
    programs(&["good", "altered", "foreign", "unsigned"]);
    write_executable("library", &LIBRARY.saying(A));
    write_executable("script", &SCRIPT.saying(A));
    vendor_sh(&format!(
        "sign good altered library script --id pkg:generic/acme/suite@1 --role monitor
        sign_as stranger foreign; flip altered {}",
        PROGRAM.word_offset()
    ));
    assert_refused("good");
    (enroll_signed(".").exits(1))
        .says("CN=vendor")
        .says("altered: altered")
        .says("foreign: untrusted")
        .says("unsigned: unsigned");
    assert_runs("good");
    assert_runs("script");
    assert_loads("library");
    ["altered", "foreign", "unsigned"]
        .into_iter()
        .for_each(assert_refused);

    let records = records_under(here);
    assert_eq!(records.len(), 3);
    assert_eq!(records[0]["id"], "pkg:generic/acme/suite@1");
    assert_eq!(records[0]["source"], "signature");
    assert_eq!(records[0]["attributes"]["roles"], "monitor");
    let again = binauth!(
        "enroll",
        "--signed",
        "--json",
        "good",
        "script",
        "script.p7s"
    );
    assert_eq!(again.succeeds().json()["changed"], false);
}

pub(super) fn a_terminal_is_asked_first() {
    enter_test_directory();
    programs(&["a"]);
    vendor_sh("sign a");
    let answer = |word| {
        try_sh(&format!(
            "echo {word} | script -qec 'binauth enroll --signed a' /dev/null"
        ))
    };
    answer("n").exits(1).says("CN=vendor").says("[y/N]");
    assert_refused("a");
    answer("y").succeeds();
    assert_runs("a");
}

pub(super) fn a_signer_is_held_to_its_paths_and_ids() {
    enter_test_directory();
    programs(&["ours/tool", "ours/sshd", "ours-not/tool"]);
    let _afterwards = Afterwards("binauth trust remove /pki/stranger.pem");
    vendor_sh(
        "binauth trust add /pki/stranger.pem --path ours --id 'pkg:generic/stranger/*'
        sign_as stranger ours/tool ours-not/tool --id pkg:generic/stranger/tool@1
        sign_as stranger ours/sshd --id pkg:deb/debian/openssh-server@9",
    );
    enroll_signed(".")
        .exits(1)
        .says("sshd: out-of-scope")
        .says("ours-not/tool: out-of-scope");
    assert_runs("ours/tool");
    assert_refused("ours/sshd");
    assert_refused("ours-not/tool");
}

pub(super) fn only_signed_privileges_are_allowed() {
    let here = enter_test_directory();
    programs(&["mighty", "capable", "plain"]);
    vendor_sh(
        "sign mighty --set-uid root --set-gid adm; sign capable --capability cap_net_raw; sign plain
        chgrp adm mighty; chmod ug+s mighty; chmod u+s plain; setcap cap_net_raw+ep capable",
    );
    enroll_signed(".").succeeds();
    // Root gains nothing from a file's capabilities.
    let run = |name| word_of(as_user(format!("{here}/{name}")).output());
    assert_eq!(run("mighty").as_deref(), Ok(A));
    assert_eq!(run("capable").as_deref(), Ok(A));
    assert_eq!(run("plain"), Err(Errno::PERM));
    vendor_sh("chmod u-s plain; setcap cap_net_raw,cap_sys_admin+ep capable");
    assert_eq!(run("plain").as_deref(), Ok(A));
    assert_eq!(run("capable"), Err(Errno::PERM));
}

pub(super) fn an_older_version_needs_the_administrators_word() {
    enter_test_directory();
    programs(&["v9", "v10", "nameless"]);
    vendor_sh(
        "sign v9 --id pkg:generic/acme/tool@1.9; sign v10 --id pkg:generic/acme/tool@1.10
        sign nameless; cp v9 old; cp v10 tool",
    );
    enroll_signed("old").succeeds();
    sh("rm old");
    enroll_signed("tool").succeeds();
    assert_runs("tool");
    let floor = json!({"kind": "floor", "id": "pkg:generic/acme/tool", "version": "1.10"});
    assert!(
        binauth!("trust", "list", "--json")
            .json_lines()
            .contains(&floor)
    );
    sh("cp v9 old");
    assert_refused("old");

    for earlier in ["nameless", "v9"] {
        sh(&format!("cp --remove-destination {earlier} tool"));
        enroll_signed("tool").exits(1).says("downgrade");
        assert_refused("tool");
    }
    binauth!("enroll", "--signed", "--allow-downgrade", "tool").succeeds();
    assert_runs("tool");
    enroll_signed("old").succeeds();
}

pub(super) fn a_pe_file_runs_through_binfmt_misc() {
    enter_test_directory();
    let _afterwards = Afterwards("echo -1 >/mnt/binfmt/pe; umount /mnt/binfmt");
    vendor_sh(
        "mount --mkdir -t binfmt_misc none /mnt/binfmt
        echo :pe:M::MZ::/usr/bin/echo: >/mnt/binfmt/register
        cp /opt/tools/usr/lib/shim/fbx64.efi.signed a.exe; sbattach --detach signature a.exe
        openssl pkcs7 -inform DER -in signature -print_certs -out /pki/debian.pem
        binauth trust add /pki/debian.pem
        chmod +x a.exe",
    );
    assert_refused("a.exe");
    enroll_signed("a.exe").succeeds();
    assert_eq!(try_run("a.exe").as_deref(), Ok("./a.exe"));
    assert_eq!(Mapping::code("a.exe").err(), None);
    vendor_sh("cp a.exe b.exe; flip b.exe 20000; mv b.exe a.exe");
    assert_refused("a.exe");
    assert_eq!(Mapping::code("a.exe").err(), Some(Errno::PERM));
    enroll_signed("a.exe").exits(1).says("altered");
}
