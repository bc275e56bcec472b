//! Native code that programs unpack from their own archives.

use super::{events_so_far, records_of, without_refusal};
use crate::support::*;

const JAVA: &str = "java -Xint -Xshare:auto -XX:-UsePerfData -cp '/opt/java:/opt/jars/*' Use";

pub(super) fn a_jars_members_come_and_go_with_it() {
    let directory = enter_test_directory();
    sh("cp /share/app.jar .; install /share/native unpacked");
    assert_refused("unpacked");
    enroll("app.jar");
    assert_eq!(sh("./unpacked x"), "x");
    binauth!("verify", ".").succeeds();
    binauth!("scan", ".").succeeds();
    let member = format!("{directory}/app.jar/lib/inner.jar/linux/native");
    binauth!("revoke", member).succeeds();
    assert_refused("unpacked");
    let found = binauth!("scan", "--json", "app.jar").exits(1).json();
    assert_eq!(found["path"], member);

    for withdraw in [
        "binauth revoke --id pkg:maven/org.example/inner",
        "echo other >app.jar; binauth enroll .",
    ] {
        enroll("app.jar");
        assert_eq!(sh("./unpacked x; rm unpacked"), "x");
        sh(&format!("{withdraw}; install /share/native unpacked"));
        assert_refused("unpacked");
    }
    assert_eq!(records_under(&directory).len(), 1);
}

pub(super) fn zstd_jni_and_jna_load_once_their_jars_are_enrolled() {
    sh("mkdir /opt/jars; cp /share/*.jar /opt/jars");
    for (library, answer) in [("zstd", "22"), ("jna", "8")] {
        let command = format!("{JAVA} {library}");
        try_sh(&command).fails().says("UnsatisfiedLinkError");
        sh(&format!("binauth enroll /opt/jars/{library}*"));
        assert_eq!(without_refusal(&command).succeeds().stdout.trim(), answer);
    }
    binauth!("scan", "/opt/jars").succeeds();
    binauth!("revoke", "/opt/jars").succeeds();
}

pub(super) fn what_a_jar_unpacked_and_deleted_can_be_approved() {
    let command = format!("{JAVA} zstd");
    for _ in 0..2 {
        try_sh(&command).fails();
    }
    events_so_far();
    let review = binauth!("approve", "--json", "/tmp").exits(1).json_lines();
    let is_zstd =
        |file: &&serde_json::Value| file["path"].as_str().unwrap().contains("libzstd-jni");
    let file = review
        .iter()
        .filter(is_zstd)
        .find(|file| !file["sha256"].is_null());
    assert_eq!(file.expect("it was hashed")["obstacle"], "gone");
    binauth!("approve", "--yes", "--include-gone", "/tmp").says("any location");
    assert_eq!(sh(&command), "22");
}

pub(super) fn a_one_file_program_of_pyinstaller_runs() {
    let program = "/opt/frozen/hello";
    assert_refused(program);
    binauth!("enroll", "--id", "pkg:generic/hello@1", program).succeeds();
    assert_eq!(without_refusal(program).succeeds().stdout, "thawed\n");
    let members = records_of("pkg:generic/hello");
    let mut paths = members
        .iter()
        .map(|record| record["path"].as_str().unwrap());
    let python = paths.find(|path| path.contains("libpython")).unwrap();
    binauth!("revoke", python).succeeds();
    try_sh(program).fails().says("libpython");
}
