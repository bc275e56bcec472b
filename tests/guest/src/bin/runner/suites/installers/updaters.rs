//! `installs = true`.

use std::fs;

use super::{commands::Paused, enter_with_payload, states};
use crate::{cut_power, support::*};

const PROFILE: &str = "[profile.agent]\ncgroups = ['agent.service']\ninstalls = true";

#[track_caller]
fn as_agent(script: &str) -> Finished {
    try_sh(&format!(
        "systemd-run --quiet --wait --pipe --collect --same-dir --unit agent sh -ec '{script}'"
    ))
}

pub(super) fn each_file_of_an_updater_counts_once_it_is_closed() {
    enter_with_payload();
    as_agent("cp payload/a tool; ./tool").exits(126);
    let _configured = configured(PROFILE);
    {
        let _frozen = frozen();
        as_agent("mkdir app; cp payload/a app/tool; cp payload/a changed; app/tool").succeeds();
        assert_runs("app/tool");
        patch(&open_for_writing("changed").unwrap(), PROGRAM, B);
        assert_refused("changed");
        assert_refused("tool");
    }
    wait_until("it is enrolled", || states("app/tool") == ["current"]);
    assert_eq!(records_under("app")[0]["attributes"]["installer"], "agent");
    assert_eq!(states("changed"), [""; 0]);

    as_agent("mv app old; mkdir new; cp payload/b new/tool; mv new app; old/tool").succeeds();
    assert_eq!(try_run("app/tool").unwrap(), B);
    wait_until("both are enrolled", || states("old/tool") == ["current"]);
    assert_eq!(states("app/tool"), ["current", "retired"]);
    let history = try_sh("binauth history --json --by updater").json_lines();
    assert_eq!(history.len(), 2, "{history:?}");

    sh("binauth revoke old/tool");
    wait_until("its record alone counts", || try_run("old/tool").is_err());
    assert_eq!(try_run("app/tool").unwrap(), B);
}

pub(super) fn an_update_and_the_power_fail_together() {
    let directory = enter_with_payload();
    fs::write("/etc/binauth/conf.d/agent.toml", PROFILE).unwrap();
    sh(&format!(
        "systemctl reload binauthd; ln -s {directory} /srv/interrupted"
    ));
    let _paused = Paused::after("cp payload/a installed", "");
    // Stopping, as for a reboot, does not wait for the pause.
    as_agent("cp payload/a updated; systemctl stop binauthd").succeeds();
    sh("sync");
    cut_power();
}

pub(super) fn only_the_update_is_enrolled() {
    assert_runs("/srv/interrupted/updated");
    assert_refused("/srv/interrupted/installed");
}
