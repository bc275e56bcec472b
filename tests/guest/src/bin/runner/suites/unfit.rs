//! Plain Debian on a kernel that cannot enforce: installing the package, and `init` declining.

use std::path::Path;

use guest_tests::{Boot, Suite};

use crate::support::*;

pub(super) fn suite() -> Suite {
    Suite {
        name: "unfit".into(),
        bare: true,
        boots: vec![Boot {
            command_line: "lsm=lockdown,capability,yama".into(),
            tests: tests![
                #[step]
                installing_starts_nothing,
                the_package_has_manuals_and_completions,
                commands_say_that_no_daemon_runs,
                c14_doctor_names_the_boot_setting,
                c14_init_fails_before_changing_anything,
            ],
            ..Boot::default()
        }],
        ..Suite::default()
    }
}

fn assert_untouched() {
    try_sh("systemctl is-enabled binauthd")
        .fails()
        .says("disabled");
    try_sh("systemctl is-active binauthd")
        .fails()
        .says("inactive");
    for path in [
        "/etc/binauth/key",
        "/var/lib/binauth",
        "/sys/fs/bpf/binauth",
    ] {
        assert!(!Path::new(path).exists(), "{path} exists");
    }
}

fn installing_starts_nothing() {
    sh("apt-get install --yes /share/binauth.deb");
    assert_untouched();
    assert_eq!(sh("dpkg --verify binauth"), "");
    assert!(sh("dpkg-query --show --showformat='${Conffiles}' binauth").contains("/config.toml"));
    for program in ["/usr/bin/binauth", "/usr/sbin/binauthd"] {
        try_sh(&format!("ldd {program}")).says("statically linked");
        try_sh(&format!("{program} --version"))
            .succeeds()
            .says(env!("CARGO_PKG_VERSION"));
    }
}

fn the_package_has_manuals_and_completions() {
    for page in ["man1/binauth.1", "man1/binauth-enroll.1", "man8/binauthd.8"] {
        try_sh(&format!("zcat /usr/share/man/{page}.gz"))
            .succeeds()
            .says(".SH NAME");
    }
    let completions = "source /usr/share/bash-completion/completions/binauth; complete -p binauth";
    sh(&format!("bash -ec '{completions}'"));
}

fn commands_say_that_no_daemon_runs() {
    for command in [
        "status",
        "list",
        "events",
        "enroll /usr/bin/true",
        "mode enforce",
    ] {
        try_sh(&format!("binauth {command}"))
            .exits(3)
            .says("binauthd");
    }
}

fn c14_doctor_names_the_boot_setting() {
    binauth!("doctor").exits(1).says("lsm=");
}

fn c14_init_fails_before_changing_anything() {
    binauth!("init").fails().says("lsm=");
    assert_untouched();
}
