//! The shipped `build` and `developer` profiles.

use std::fs;

use crate::support::*;

fn shipped() -> Configured {
    let read =
        |name| fs::read_to_string(format!("/usr/share/binauth/profiles/{name}.toml")).unwrap();
    sh("groupadd --force build; groupadd --force developer; usermod --append --groups build,developer user
        install -d -g build -m 2775 /srv/build");
    configured(&(read("build") + &read("developer")))
}

fn as_member(command: &str) -> Finished {
    try_sh(&format!(
        "setpriv --reuid=user --regid=user --init-groups --reset-env {command}"
    ))
}

pub(super) fn the_shipped_profiles_build_and_run() {
    let _configured = shipped();
    as_member("cp -r /opt/samples/project /srv/build").succeeds();
    std::env::set_current_dir("/srv/build/project").unwrap();
    as_member("binauth run --profile build -- sh -c './configure && make hello && ./hello'")
        .succeeds()
        .says(B);
    as_member("./hello").fails();
    as_member("binauth run --profile developer -- ./hello").exits(1);
    as_member("binauth run --profile build -- sh -c 'cp hello /tmp; /tmp/hello'").exits(126);

    as_member("python3 -m venv --copies --without-pip /home/user/venv").succeeds();
    let python = "/home/user/venv/bin/python -c 'import sys, zlib, _ssl; print(sys.prefix)'";
    as_member(&format!("binauth run --profile developer -- {python}"))
        .succeeds()
        .says("/home/user/venv");
    as_member(python).fails();
}

pub(super) fn debootstrap_works_under_the_build_profile() {
    let _configured = shipped();
    sh(
        "binauth run --profile build -- debootstrap --variant=minbase --no-check-gpg $(ls /share/dists) /srv/build/root file:///share",
    );
    assert_eq!(events(), [serde_json::Value::Null; 0]);
    sh("binauth run --profile build -- chroot /srv/build/root apt-get --version");
    try_sh("chroot /srv/build/root apt-get --version").exits(126);
}
