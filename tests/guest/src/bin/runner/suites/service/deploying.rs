//! Releases of software that no package owns, as docs/configuration-management.md deploys them.

use crate::support::*;

pub(super) fn a_release_replaces_the_last_and_leaves_out_a_planted_file() {
    enter_test_directory();
    sh("mkdir app");
    let deploy = |version: u32| {
        let id = format!("--id pkg:generic/acme/app@{version}");
        try_sh(&format!(
            "cd app; binauth import --json --format sha256sum {id} --replace . ../list"
        ))
    };
    PROGRAM.enrolled("outside");
    for name in ["app/kept", "app/dropped", "app/planted"] {
        sh(&format!("cp outside {name}"));
    }
    sh("cd app; sha256sum kept dropped >../list");
    deploy(1).succeeds();
    assert_runs("app/dropped");

    sh("cd app; sha256sum kept >../list");
    assert_eq!(deploy(2).succeeds().json()["changed"], true);
    assert_eq!(deploy(2).succeeds().json()["changed"], false);
    assert_runs("app/kept");
    assert_runs("outside");
    assert_refused("app/dropped");
    assert_refused("app/planted");
    let records = binauth!("list", "--json", "app").succeeds().json_lines();
    assert_eq!(
        Vec::from_iter(records.iter().map(|record| &record["id"])),
        ["pkg:generic/acme/app@2"]
    );

    // A download that failed must not withdraw the release.
    sh("true >list");
    deploy(3).fails();
    assert_runs("app/kept");
}

pub(super) fn enrolling_a_directory_again_retires_what_is_gone() {
    let directory = enter_test_directory();
    PROGRAM.enrolled("kept");
    PROGRAM.enrolled("gone");
    sh("mv gone ../gone");
    binauth!("enroll", directory).succeeds().says("removed 1");
    sh("mv ../gone gone");
    assert_refused("gone");
    assert_runs("kept");
}
