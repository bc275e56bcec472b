//! The right bytes run only at the right place.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt, path::Path};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::support::*;

pub(super) fn a_copy_move_or_new_link_is_refused() {
    enter_test_directory();
    assert_runs(PROGRAM.enrolled("a"));
    sh("cp a copy; ln a link; ln -s a symlink");
    assert_refused("copy");
    assert_refused("link");
    assert_runs("symlink");
    assert_eq!(explained("copy"), "wrong-location");

    // A new name may get the kernel's memory of a name that was just removed.
    for round in 0..20 {
        assert_runs("a");
        fs::remove_file("a").unwrap();
        let name = format!("link-{round}");
        fs::hard_link("link", &name).unwrap();
        assert_refused(name);
        fs::hard_link("link", "a").unwrap();
    }
    assert_runs("a");
    fs::rename("a", "moved").unwrap();
    assert_refused("moved");
    fs::rename("moved", "a").unwrap();
    assert_runs("a");
}

pub(super) fn renaming_a_parent_is_refused() {
    enter_test_directory();
    assert_runs(PROGRAM.enrolled("one/two/three/a"));
    fs::rename("one", "other").unwrap();
    assert_refused("other/two/three/a");
    fs::rename("other", "one").unwrap();
    assert_runs("one/two/three/a");
}

pub(super) fn c2_swapped_names_are_refused() {
    enter_test_directory();
    PROGRAM.enrolled("a");
    enroll(PROGRAM.unenrolled("other"));
    let swap = || renameat_with(CWD, "a", CWD, "other", RenameFlags::EXCHANGE).unwrap();
    for _ in 0..2 {
        assert_runs("a");
        assert_eq!(try_run("other").as_deref(), Ok(B));
        swap();
        assert_refused("a");
        assert_refused("other");
        swap();
    }
}

pub(super) fn c4_odd_names_work() {
    let directory = enter_test_directory();
    let names: [&[u8]; 8] = [
        b"two words",
        b"two%20words",
        b"back\\slash",
        b"new\nline",
        b"quote\"'",
        b"escape\x1b[2J",
        b"gone (deleted)",
        b"not-utf8-\xff",
    ];
    let path = |folder, name| {
        Path::new(&directory)
            .join(folder)
            .join(OsStr::from_bytes(name))
    };
    for name in names {
        write_executable(path("a", name), &PROGRAM.saying(A));
    }
    enroll("a");
    sh(RESTART);

    let records = records_under(&directory);
    assert_eq!(records.len(), names.len());
    for name in names {
        let a = path("a", name);
        assert_runs(&a);
        assert_refused(PROGRAM.unenrolled(path("b", name)));
        let record = records
            .iter()
            .find(|record| record["path"] == *a.to_string_lossy());
        let hex: String = a
            .as_os_str()
            .as_bytes()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let expected = a.to_str().is_none().then_some(hex.as_str());
        assert_eq!(record.unwrap()["path_hex"].as_str(), expected);
    }
    event_for(&format!("{directory}/b/new\nline"), "exec");
    assert_eq!(explained("a/new\nline"), "enrolled");
    wait_until("the odd names are logged", || {
        daemon_log().contains(r"escape\u{1b}")
    });
    for text in [
        binauth!("list").succeeds().stdout.clone(),
        binauth!("events").succeeds().stdout.clone(),
        daemon_log(),
    ] {
        assert!(text.contains(r"new\nline") && text.contains(r"escape\u{1b}[2J"));
        assert!(
            !text.contains('\x1b') && !text.contains("new\nline"),
            "a raw control character"
        );
    }
}

pub(super) fn deep_and_long_paths_work() {
    let directory = enter_test_directory();
    let long_name = "n".repeat(255);
    for folders in [
        "d/".repeat(15),
        "e/".repeat(600),
        format!("{long_name}/").repeat(14),
    ] {
        let a = PROGRAM.enrolled(format!("{directory}/{folders}{long_name}"));
        assert_runs(&a);
        assert_runs(&a);
        let copy = format!("{directory}/{folders}copy");
        fs::copy(&a, &copy).unwrap();
        assert_refused(&copy);
        event_for(&copy, "exec");

        // The change is as far from the file as it can be.
        let top = folders.split('/').next().unwrap();
        fs::rename(top, "x").unwrap();
        assert_refused(a.replacen(&format!("{directory}/{top}"), "x", 1));
        fs::rename("x", top).unwrap();
        assert_runs(&a);
    }

    // Only relative names reach a file that is deeper than PATH_MAX.
    let long_name = "m".repeat(255);
    for _ in 0..40 {
        fs::create_dir_all(&long_name).unwrap();
        std::env::set_current_dir(&long_name).unwrap();
    }
    let refused = try_run(PROGRAM.unenrolled("b"));
    enter_test_directory();
    assert_eq!(refused, Err(rustix::io::Errno::PERM));
}

pub(super) fn c5_bind_mounts_grant_nothing() {
    enter_test_directory();
    PROGRAM.enrolled("real/a");
    PROGRAM.unenrolled("real/b");
    sh("mkdir view; mount --bind real view");
    let _unmount = Unmount("view");
    assert_runs("view/a");
    assert_refused("view/b");
    {
        sh("mount --bind real/b real/a");
        let _unmount = Unmount("real/a");
        assert_refused("real/a");
        // Again once the daemon has seen the mount.
        status();
        assert_refused("real/a");
        assert_refused("real/b");
    }
    assert_runs("real/a");
    let sandbox = "--property=ProtectSystem=strict --property=PrivateTmp=yes";
    assert_eq!(
        sh(&format!("systemd-run --quiet --pipe {sandbox} $PWD/real/a")),
        A
    );
}

pub(super) fn user_namespaces_grant_nothing() {
    let directory = enter_test_directory();
    PROGRAM.enrolled("real/a");
    PROGRAM.unenrolled("b");
    sh("cp real/a copy");
    let inside = |script| user_sh(&format!("cd {directory}; unshare -Urm sh -ec '{script}'"));
    inside("real/a").succeeds().says(A);
    for script in [
        "./b",
        "mount --bind b real/a; real/a",
        "mount --bind copy real/a; real/a",
        "mount -t tmpfs none real; cp copy real/a; real/a",
    ] {
        inside(script).exits(126).says("Operation not permitted");
    }
}
