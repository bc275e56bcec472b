//! apt on a host whose bundle lists the packages.

use super::{apply, create};
use crate::support::*;

/// A bundle of these versions of the package `tool`.
fn publish(versions: &[u32], arguments: &str) {
    let packages = (versions.iter()).map(|version| format!(" /share/apt/tool_{version}_all.deb"));
    create(
        "bundle",
        &(arguments.to_owned() + &String::from_iter(packages)),
    );
    apply("bundle").succeeds();
}

fn install(version: u32) -> Finished {
    try_sh(&format!(
        "apt-get install --yes --allow-downgrades tool={version}"
    ))
}

pub(super) fn a_sealed_host_installs_only_what_its_bundle_lists() {
    enter_test_directory();
    sh("sh /share/use-repository; echo profile.host.sealed=true >sealed.toml");
    publish(&[1], "--profiles sealed.toml");
    install(1).succeeds();
    sh("cp /usr/bin/tool old");
    install(2).fails().says("sealed");
    assert_eq!(sh("tool-twin hello; /etc/tool/job"), "hello\njob 1");

    publish(&[1, 2], "--profiles sealed.toml");
    install(2).succeeds();
    publish(&[2], "--profiles sealed.toml");
    assert_eq!(sh("tool-twin hello; /etc/tool/job"), "hello\njob 2");
    sh("mv /usr/bin/tool new; cp old /usr/bin/tool");
    assert_refused("/usr/bin/tool");
    sh("mv new /usr/bin/tool");

    // Unsealed, the hooks keep records of their own, and leave the bundle's alone.
    publish(&[1, 2], "");
    install(1).succeeds();
    assert_eq!(status()["bundle"]["missing_records"], 0);
}

pub(super) fn a_sealed_host_upgrades_a_package_that_could_move_code() {
    enter_test_directory();
    sh("sh /share/use-repository; echo profile.host.sealed=true >sealed.toml");
    let sealed = "--profiles sealed.toml /share/apt/mover_*.deb";
    publish(&[], sealed);
    try_sh("apt-get install --yes mover=1")
        .fails()
        .says("sealed");
    publish(&[], "");
    sh("apt-get install --yes mover=1");
    publish(&[], sealed);
    sh("apt-get install --yes mover=2");
    assert_eq!(sh("mover hello"), "hello");
    publish(&[], "");
}

pub(super) fn enrolling_the_packages_leaves_the_bundles_records() {
    enter_test_directory();
    sh("sh /share/use-repository; apt-get install --yes plain; binauth revoke /usr/bin/plain");
    write_executable("next/usr/bin/plain", &PROGRAM.saying(A));
    publish(&[], "--root next next");
    assert_refused("/usr/bin/plain");
    binauth!("enroll", "--packages").succeeds();
    assert_eq!(sh("plain hello"), "hello");
    assert_eq!(status()["bundle"]["missing_records"], 0);
}
