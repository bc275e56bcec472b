//! Every setting at once: each way in is shown open, and then closed. A change of settings takes a
//! quarter of a minute to emulate, so this is much quicker than the tests of each setting.

use std::fs::{self, File};

use guest_tests::RUNNER;
use rustix::{
    io::Errno,
    system::{delete_module, init_module},
};

use super::{memory::inject, seal};
use crate::support::*;

const SETTINGS: &str = "[profile.host]
scripts = 'interpreters'
memory = 'no-new-code'
bpf = 'listed'
raw_memory = 'closed'
sealed = true
[profile.lab]
units = ['lab']
mode = 'audit'";

/// Each way in, and whether it works.
fn ways_in() -> Vec<(&'static str, bool)> {
    let prints_b = |command| try_sh(command).stdout.contains(B);
    let injects = |route| inject(RUNNER, route).code == Some(0);
    vec![
        ("shell script", prints_b("sh b.shell")),
        ("perl script", prints_b("perl b.perl")),
        ("anonymous code", injects("anonymous")),
        ("mprotect", injects("heap")),
        ("/proc/self/mem", injects("proc-mem")),
        ("ptrace", injects("ptrace")),
        ("kprobe", load_bpf_program(KPROBE).is_ok()),
        ("/dev/mem", File::open("/dev/mem").is_ok()),
        ("the key", fs::read("/etc/binauth/key/host.key").is_ok()),
        (
            "the store",
            open_for_writing("/var/lib/binauth/store/snapshot").is_ok(),
        ),
        ("a map", open_pinned_map(&seal::pinned_map()).is_ok()),
        (
            "enrolling",
            try_sh("echo >>new; binauth enroll new").code == Some(0),
        ),
    ]
}

pub(super) fn a_module_loads_once_it_is_enrolled() {
    enter_test_directory();
    let module = fs::read("/share/plain.ko").unwrap();
    assert_eq!(init_module(&module, c""), Err(Errno::PERM));
    sh("cp /share/plain.ko .; binauth enroll plain.ko");
    assert_eq!(init_module(&module, c""), Ok(()));
    delete_module(c"dummy", 0).unwrap();
}

pub(super) fn a_kernel_is_kexeced_once_it_is_enrolled() {
    enter_test_directory();
    sh("cp /share/vmlinuz .; echo initramfs >initrd");
    let open = |name| File::open(name).unwrap();
    let load = || load_kexec_files(&open("vmlinuz"), &open("initrd"));
    assert_eq!(load(), Err(Errno::PERM));
    sh("binauth enroll vmlinuz initrd");
    assert_eq!(load(), Ok(()));
}

/// It leaves the host sealed.
pub(super) fn every_setting_shuts_its_way_in() {
    let directory = enter_test_directory();
    let b = PROGRAM.unenrolled(format!("{directory}/b"));
    let in_lab = || {
        try_sh(&format!(
            "systemd-run --quiet --collect --wait --pipe --unit=lab {b}"
        ))
    };
    // run-job.sh starts this runner.
    sh(&format!(
        "echo 'echo {A}' >a.shell; echo 'echo {B}' >b.shell; echo 'print \"{B}\"' >b.perl
        echo one >pinned; cp {RUNNER} jit
        binauth enroll a.shell /etc/run-job.sh; binauth enroll --jit jit; binauth enroll --pin pinned
        {PKI}
        signer operator operator; binauth trust add --for bundles operator.pem"
    ));
    assert_eq!(ways_in().into_iter().find(|(_, works)| !works), None);
    in_lab().fails();

    fs::write("/etc/binauth/conf.d/together.toml", SETTINGS).unwrap();
    binauth!("reload").succeeds();
    assert_every_group_works();
    assert_eq!(ways_in().into_iter().find(|(_, works)| *works), None);
    assert_eq!(sh("sh a.shell"), A);
    try_sh("sh -c 'read line <b.shell; echo $line'").says(B);
    inject("./jit", "anonymous").succeeds();
    assert_eq!(load_bpf_program(SOCKET_FILTER), Ok(()));
    in_lab().succeeds().says(B);
    assert_refused(&b);

    assert_eq!(sh("cat pinned"), "one");
    sh("echo two >pinned");
    wait_until("the pinned file is refused", || fs::read("pinned").is_err());
}

fn assert_every_group_works() {
    let status = status();
    let groups = status["hook_groups"].as_array().unwrap();
    assert!(groups.iter().all(|group| group["ok"] == true), "{status}");
    for name in [
        "changed_scripts",
        "installers",
        "kernel",
        "pins",
        "scripts",
        "memory",
        "raw_memory",
        "bpf",
        "sealed",
    ] {
        assert!(groups.iter().any(|group| group["name"] == name), "{status}");
    }
}
