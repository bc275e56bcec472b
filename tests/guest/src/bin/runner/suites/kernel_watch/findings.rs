//! Each kind of finding. What is changed never runs, or does no harm.

use std::{
    fs,
    io::{Read, Write as _},
    process::{Child, Command, Stdio},
};

use super::{checks::*, memory::*};
use crate::support::*;

/// How far into a function its ftrace site is.
fn entry(function: &str) -> u64 {
    let is_site = |offset: &u64| {
        let code = read(symbol(function) + offset, NOP.len());
        code == NOP || is_call(&code)
    };
    [0, 4, 8].into_iter().find(is_site).unwrap()
}

fn call(function: &str, target: u64) -> Write {
    let site = symbol(function) + entry(function);
    (site, call_instruction(site, target))
}

pub(super) fn each_change_of_memory_is_found_within_a_period() {
    let settings = "kernel_watch.every = '2s'\nattestation.measure = true";
    fs::write("/etc/binauth/conf.d/watch.toml", settings).unwrap();
    sh("binauth reload; insmod /srv/dummy.ko");
    assert_clean();

    let at = |kind, name, offset| {
        (
            flipped(symbol(name) + offset),
            format!("{kind} {name}+{offset}"),
        )
    };
    let site = |kind, name, write| (write, format!("{kind} {name}+{}", entry(name)));
    let (unused, rare, own) = ("acct_exit_ns", "kernel_kexec", "bpf_lsm_inode_rename");
    let hook = match try_symbol("security_hook_active_settime_0") {
        Some(key) => (
            (key, vec![0; 4]),
            "security-hook __SCK__lsm_static_call_settime_0+0".into(),
        ),
        None => {
            let head = offset("security_hook_heads", "settime");
            (
                (symbol("security_hook_heads") + head, vec![0; 8]),
                format!("security-hook security_hook_heads+{head}"),
            )
        }
    };
    let changes = [
        at("code", "machine_kexec", 15),
        at("code", "ext4_ext_migrate", 15),
        at("read-only-data", "linux_banner", 3),
        at("system-call-table", "sys_call_table", 8 * 153),
        // A reserved byte, or padding.
        match try_symbol("idt_table") {
            Some(_) => at("interrupt-table", "idt_table", 16 * 200 + 12),
            None => at("interrupt-table", "vectors", 127),
        },
        site("patch-site", unused, call(unused, symbol("init_task"))),
        site("patch-site", rare, call(rare, symbol("ext4_ext_migrate"))),
        site("security-hook", own, (symbol(own) + entry(own), NOP.into())),
        hook,
    ];
    let (writes, expected): (Vec<_>, Vec<_>) = changes.into_iter().unzip();
    let changes = changed(&writes);
    wait_until("a periodic check finds them", || {
        metric("binauth_kernel_findings") >= writes.len() as f64
    });
    drop(changes);
    let found = findings();
    assert_eq!(in_brief(&found), sorted(expected));
    assert!(found.iter().all(|it| it["suspect"] == "dummy"), "{found:?}");
    let in_module = found.iter().find(|it| it["symbol"] == "ext4_ext_migrate");
    assert_eq!(in_module.unwrap()["module"], "ext4");
}

pub(super) fn a_changed_register_is_found() {
    let known = findings().len();
    if !IS_X86 {
        let report = binauth!("kernel", "check", "--json").json();
        return assert!(areas(&report, "not_watched").contains(&"system-call-entry"));
    }
    // Nothing may fork meanwhile, as the kernel would write to pages that the two share.
    ask_the_host("wp=0");
    let unprotected = binauth!("kernel", "check");
    ask_the_host("wp=1");
    unprotected.exits(1).says("write-protection: CR0.WP is off");

    // A landing pad, and a jump to the real entry.
    let (real, detour) = (symbol("entry_SYSCALL_64"), symbol("machine_kexec") + 32);
    let jump = [&[0xe9], &call_instruction(detour + 4, real)[1..]].concat();
    let _code = changed(&[(detour, vec![0xf3, 0x0f, 0x1e, 0xfa]), (detour + 4, jump)]);
    let enter_at =
        |entry| ask_the_host(&format!("lstar={entry:x}@{:x}", symbol("__x64_sys_unlink")));
    enter_at(detour);
    let mut found = findings().split_off(known);
    enter_at(real);
    found.retain(|it| it["kind"] != "code");
    assert_eq!(
        in_brief(&found),
        ["system-call-entry MSR_LSTAR+0", "write-protection CR0.WP+0"]
    );
    assert_eq!(found[1]["address"], format!("{detour:#x}"));
}

/// A shell that is ready, and runs what it is given.
fn shell(mut command: Command) -> Child {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut shell = command.spawn().unwrap();
    writeln!(shell.stdin.as_ref().unwrap(), "echo").unwrap();
    shell.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    shell
}

fn end_with(shell: Child, program: &str) -> String {
    writeln!(shell.stdin.as_ref().unwrap(), "exec {program}").unwrap();
    String::from_utf8(shell.wait_with_output().unwrap().stdout).unwrap()
}

pub(super) fn what_hides_or_becomes_root_is_found() {
    let known = findings().len();
    // The unlisted one has neighbours that stay.
    let shells = [(); 4].map(|()| shell(as_user("sh")));
    let [unseen, unlisted, impostor, honest] = shells;
    // A set-user-ID program is a call that grants root.
    assert!(end_with(shell(as_user("sh")), "sudo --version").contains("Sudo"));
    assert_eq!(findings().len(), known);

    let pids = [&unseen, &unlisted, &impostor].map(Child::id);
    let field = |pid, name| task(pid) + offset("task_struct", name);
    let as_leader = pointer(field(pids[0], "thread_pid")) + offset("pid", "tasks") + 8;
    let newest_module = pointer(symbol("modules"));
    let cred = pointer(field(pids[2], "real_cred"));
    let hiding = [
        &[set_to(as_leader, 0)][..],
        &unlinked(field(pids[1], "tasks")),
        &unlinked(newest_module),
    ];
    let hiding = changed(&hiding.concat());
    assert!(!sh("cat /proc/modules").contains("dummy"));
    assert_eq!(findings().len(), known + 3);
    drop(hiding);
    write(&[(cred + offset("cred", "euid"), vec![0; 4])]);
    assert_eq!(end_with(impostor, "id -u"), "0\n");
    for shell in [unseen, unlisted, honest] {
        assert_eq!(end_with(shell, "id -u"), "1000\n");
    }

    let found = findings().split_off(known);
    let describe =
        |it: &serde_json::Value| format!("{} {} {}", it["kind"], it["symbol"], it["pid"]);
    let expected = [
        format!(r#""hidden-task" "sh" {}"#, pids[0]),
        format!(r#""hidden-task" "sh" {}"#, pids[1]),
        format!(r#""credentials" "id" {}"#, pids[2]),
        r#""hidden-module" "dummy" null"#.into(),
    ];
    assert_eq!(sorted(found.iter().map(describe)), sorted(expected));
}

/// The guest's modules come with its initramfs, so the files here only have their names.
pub(super) fn an_early_module_must_be_enrolled() {
    let known = findings().len();
    enter_test_directory();
    sh(
        "for name in $(cut -d ' ' -f 1 /proc/modules | grep -vx ext4); do
            cp /share/plain.ko $name.ko
        done
        binauth enroll .",
    );
    assert_eq!(in_brief(&findings()[known..]), ["unenrolled-module ext4+0"]);
}
