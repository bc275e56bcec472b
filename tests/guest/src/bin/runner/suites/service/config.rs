//! Configuration and reloading.

use std::{fs, net::TcpListener};

use crate::support::*;

const BAD: &str = "/etc/binauth/conf.d/bad.toml";

pub(super) fn a_bad_config_is_named_and_the_old_one_kept() {
    let served = "/share/configured";
    let _settings =
        configured("\u{feff}# As Notepad saves it\r\nuncached_mounts = [\"/share\"]\r\n");
    assert_runs(PROGRAM.enrolled(served));

    let _remove = Afterwards("rm /etc/binauth/conf.d/bad.toml");
    for text in ["\ncash = false\n", "\ncache = \"no\"\n", "\n[metrics\n"] {
        fs::write(BAD, text).unwrap();
        binauth!("reload").fails().says(&format!("{BAD}:2:"));
    }
    try_sh("systemctl reload binauthd").fails();
    assert_runs(served);
    assert_enforcing();
}

pub(super) fn a_config_that_a_user_can_write_is_refused() {
    let _remove = Afterwards("rm /etc/binauth/conf.d/bad.toml");
    fs::write(BAD, "cache = true\n").unwrap();
    binauth!("reload").succeeds();
    sh(&format!("chown user {BAD}"));
    binauth!("reload").fails().says(BAD);
}

pub(super) fn a_failed_metrics_bind_stops_nothing() {
    let _restart = Afterwards(RESTART);
    sh("systemctl stop binauthd");
    let _squatter = TcpListener::bind("127.0.0.1:9746").unwrap();
    sh(RESTART);
    assert_enforcing();
    assert!(daemon_log().contains("Address already in use"));
}
