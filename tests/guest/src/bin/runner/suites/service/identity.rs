//! `binauth identify`.

use std::{
    os::{
        fd::OwnedFd,
        unix::net::{UnixListener, UnixStream},
    },
    process::{Command, Stdio},
};

use crate::support::*;

pub(super) fn a_process_is_known_by_its_content() {
    enter_test_directory();
    sh("cp /usr/bin/cat cat; echo >>cat; binauth enroll --id pkg:generic/cat@1 cat");
    let expected = digest("cat");
    let mut cat = Command::new("./cat").stdin(Stdio::piped()).spawn().unwrap();
    let identify = || binauth!("identify", "--json", cat.id().to_string());
    sh("rm cat; cp /usr/bin/ls cat");
    let identity = identify().succeeds().json();
    assert_eq!(identity["id"], "pkg:generic/cat@1");
    assert_eq!(identity["sha256"], expected);

    binauth!("revoke", "--id", "pkg:generic/cat@1").succeeds();
    assert!(identify().exits(1).json()["id"].is_null());
    cat.wait().unwrap();
    binauth!("identify", cat.id().to_string()).exits(3);
}

pub(super) fn a_user_may_ask_of_a_peer_and_of_no_stranger() {
    enter_test_directory();
    let ask = |socket: &UnixStream| {
        let socket = OwnedFd::from(socket.try_clone().unwrap());
        finish((as_user("binauth").args(["identify", "--json", "--fd", "0"])).stdin(socket))
    };
    let listener = UnixListener::bind("socket").unwrap();
    let mut curl = Command::new("curl");
    let curl = curl.args(["--unix-socket", "socket", "http://localhost/"]);
    let mut curl = curl.stderr(Stdio::null()).spawn().unwrap();
    let (socket, _) = listener.accept().unwrap();
    let identity = ask(&socket).succeeds().json();
    assert_eq!(identity["pid"], curl.id());
    assert_eq!(identity["sha256"], digest("/usr/bin/curl"));
    assert!(
        identity["id"]
            .as_str()
            .unwrap()
            .starts_with("pkg:deb/debian/curl@")
    );

    user_sh(&format!("binauth identify {}", curl.id()))
        .exits(3)
        .says("not yours");
    user_sh("binauth identify $$").succeeds();
    curl.kill().unwrap();
    curl.wait().unwrap();
    ask(&socket).exits(3).says("has ended");
}
