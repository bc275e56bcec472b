//! `request` and `approve --requests`.

use rustix::io::Errno;

use super::*;

fn open_requests() -> Vec<Value> {
    binauth!("approve", "--requests", "--json").json_lines()
}

pub(super) fn a_request_grants_nothing_until_root_allows_it_to_that_user() {
    let directory = enter_test_directory();
    let [tool, swapped] = ["tool", "swapped"].map(|name| format!("{directory}/{name}"));
    for path in [&tool, &swapped] {
        write_executable(path, &PROGRAM.saying(A));
        finish(as_user("binauth").args(["request", "--comment", HOSTILE, path])).succeeds();
    }
    let runs_for_user = |path: &str| word_of(as_user(path).output());
    assert_eq!(runs_for_user(&tool), Err(Errno::PERM));
    user_sh("binauth approve --requests --yes")
        .exits(3)
        .says("only root");
    user_sh("binauth request --comment secret /etc/shadow")
        .exits(3)
        .says("Permission denied");

    PROGRAM.unenrolled(&swapped);
    let [first, second] = &open_requests()[..] else {
        panic!("not two requests")
    };
    assert!(
        first["user"] == "user" && first["comment"] == HOSTILE && first["sha256"] == digest(&tool),
        "{first}"
    );
    assert!(
        second["sha256"] == first["sha256"] && second["obstacle"] == "changed",
        "{second}"
    );
    let granted = binauth!("approve", "--requests", "--yes", "--for", "1h");
    granted.exits(1).says("has changed since the request");
    assert!(!granted.stdout.contains('\u{1b}'));
    assert_eq!(runs_for_user(&tool).as_deref(), Ok(A));
    assert_eq!(runs_for_user(&swapped), Err(Errno::PERM));
    assert_refused(&tool);
    assert!(records_under(&tool)[0]["scope"]["until"].is_string());
    assert_eq!(last_change()["comment"], format!("user asked: {HOSTILE}"));

    many_scripts(&directory, 10);
    user_sh(&format!(
        "for name in 0 1 2 3 4 5 6 7 8; do binauth request --comment more {directory}/$name; done"
    ))
    .succeeds();
    user_sh(&format!("binauth request --comment more {directory}/9"))
        .exits(1)
        .says("10 open requests");
    binauth!("approve", "--requests", "--reject")
        .succeeds()
        .says("Turned down 10");
    assert_eq!(open_requests(), [Value::Null; 0]);
    binauth!("revoke", tool).succeeds();
}
