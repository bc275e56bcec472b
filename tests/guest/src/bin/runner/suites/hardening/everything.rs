//! A stock host with every setting on.

use std::fs;

use serde_json::Value;

use super::seal::unseal;
use crate::support::*;

pub(super) fn turn_every_setting_on() {
    unseal();
    // The script that starts this runner.
    enroll("/etc/run-job.sh");
    let settings = "[profile.host]\nscripts = 'interpreters'\nmemory = 'no-new-code'\nbpf = 'listed'\nraw_memory = 'closed'";
    fs::write("/etc/binauth/conf.d/everything.toml", settings).unwrap();
    binauth!("reload").succeeds();
}

pub(super) fn the_host_boots_and_runs_apt_with_every_setting_on() {
    assert_healthy();
    assert_eq!(status()["sealed"], true);
    const INSTALL: &str = "apt-get install --yes --no-install-recommends /share/debs/*.deb";
    try_sh(INSTALL).fails().says("sealed");
    unseal();
    sh(INSTALL);
    sh("systemctl is-active cron; apt-get purge --yes cron");
    let since_boot = format!("{}s", sh("cut -d. -f1 /proc/uptime"));
    assert_eq!(
        binauth!("events", "--json", "--since", since_boot)
            .succeeds()
            .json_lines(),
        [Value::Null; 0]
    );
    assert_enforcing();
}
