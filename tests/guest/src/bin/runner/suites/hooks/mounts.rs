//! Mounting and unmounting, which the hooks must follow without waiting for the daemon.

use std::{fs, path::Path};

use crate::support::*;

pub(super) fn a_program_runs_as_soon_as_it_is_mounted() {
    let directory = enter_test_directory();
    PROGRAM.unenrolled("tree/b");
    PROGRAM.enrolled("mnt/a");
    PROGRAM.enrolled("mnt/inner/a");
    sh("cp -r mnt/* tree; cp tree/a tree/copy; mkdir other
        mkfs.ext4 -q -F -d tree /dev/vdb; mkfs.ext4 -q -d tree image 2M");
    // The daemon's table will be out of date in both directions.
    sh("mount -t tmpfs none mnt; binauth status");

    let _thaw = frozen();
    sh("umount mnt");
    assert_runs("mnt/a");
    for mount in [
        "mount -o nosuid /dev/vdb mnt",
        "mount -o loop image mnt",
        "mount --bind tree mnt",
        "mount -t tmpfs none mnt; cp -r tree/* mnt",
    ] {
        sh(mount);
        let _unmount = Unmount("mnt");
        assert_runs("mnt/a");
        assert_refused("mnt/b");
        assert_refused("mnt/copy");
        sh("mount --bind mnt other");
        let _unmount = Unmount("other");
        assert_refused("other/a");
        sh("mount --bind tree mnt/inner");
        let _unmount = Unmount("mnt/inner");
        assert_runs("mnt/inner/a");
    }
    let users_own = format!("cd {directory}; unshare -Urm sh -ec 'mount --bind tree mnt; mnt/a'");
    user_sh(&users_own).exits(126);
}

pub(super) fn explain_follows_the_mounts_of_its_caller() {
    enter_test_directory();
    PROGRAM.enrolled("mnt/a");
    sh("cp mnt/a a");
    let inside = |script: &str| {
        let mount = "mount -t tmpfs none mnt; cp a mnt; cp a mnt/copy";
        try_sh(&format!("unshare --mount sh -ec '{mount}; {script}'"))
    };
    inside("mnt/a; binauth explain mnt/a").succeeds().says(A);
    inside("! mnt/copy; binauth explain mnt/copy")
        .exits(1)
        .says("wrong-location");
}

/// Puts `a`, with an any-location record, on /dev/vdb, and makes `mnt` for it.
fn disk_with_a_roaming_program(word: &str) -> Afterwards {
    write_executable("tree/a", &PROGRAM.saying(word));
    binauth!("enroll", "--any-location", "tree/a").succeeds();
    let revoke = Afterwards("binauth revoke tree/a");
    sh("mkdir mnt; mkfs.ext4 -q -F -d tree /dev/vdb");
    revoke
}

/// Only the daemon can tell whether a user could write the image behind such a mount.
pub(super) fn a_nosuid_disk_waits_to_be_vetted_for_any_location_records() {
    enter_test_directory();
    let _revoke = disk_with_a_roaming_program("suids");
    let thaw = frozen();
    sh("mount /dev/vdb mnt");
    let _unmount = Unmount("mnt");
    assert_eq!(sh("mnt/a"), "suids");
    sh("mount -o remount,nosuid mnt");
    assert_refused("mnt/a");
    drop(thaw);
    assert_eq!(sh("binauth status >/dev/null; mnt/a"), "suids");
}

/// Until the daemon has listed it, a `nosuid` disk has no any-location records.
pub(super) fn the_daemon_hears_of_a_mount_by_itself() {
    enter_test_directory();
    let _revoke = disk_with_a_roaming_program("heard");
    let of_daemon = |command: &str| sh(&format!("cd /proc/$(pidof binauthd); {command}"));
    // The periodic check would list the disk too, but not wake this thread.
    let wakeups = || of_daemon("grep ^voluntary $(grep -lx 'Name:.mounts' task/*/status)");
    let before = wakeups();
    sh("mount -o nosuid /dev/vdb mnt");
    let _unmount = Unmount("mnt");
    wait_until("the thread wakes", || wakeups() != before);
    wait_until("the disk is listed", || try_run("mnt/a").is_ok());
    if !sh("uname -r").starts_with("6.") {
        of_daemon("grep -s '^fanotify mnt_ns:' fdinfo/* | grep .");
    }
}

pub(super) fn renaming_a_bind_mounts_source_refuses_nothing() {
    enter_test_directory();
    sh("mkdir source view; mount --bind source view");
    let _unmount = Unmount("view");
    assert_runs(PROGRAM.enrolled("view/a"));
    let _thaw = frozen();
    fs::rename("source", "renamed").unwrap();
    assert_runs("view/a");
    assert_refused(PROGRAM.unenrolled("view/b"));
}

pub(super) fn the_daemon_keeps_no_mount_busy() {
    enter_test_directory();
    sh("mkdir mnt; mount -t tmpfs none mnt");
    // Large enough to be hashed in the background, for long enough to be caught at it.
    write_executable("mnt/large", &PROGRAM.saying(A));
    sh("truncate --size=64M mnt/large");
    let descriptors = sh("echo /proc/$(pidof binauthd)/fd");
    let is_being_read = || {
        let links = fs::read_dir(&descriptors).unwrap().flatten();
        (links.flat_map(|link| fs::read_link(link.path())))
            .any(|target| target.file_name() == Path::new("large").file_name())
    };
    let mut thaw = None;
    wait_until("the daemon is stopped with the file open", || {
        thaw = None;
        sh("printf x >>mnt/large; binauth enroll mnt/large");
        thaw = Some(frozen());
        is_being_read()
    });
    sh("umount mnt");
}

pub(super) fn a_system_extension_disturbs_nothing() {
    const PROGRAMS: &str = "/run/extensions/test/usr/bin";
    let _clean = Afterwards(
        "systemd-sysext unmerge; rm -r /run/extensions; binauth revoke /usr/bin/extension-a",
    );
    write_executable(format!("{PROGRAMS}/extension-a"), &PROGRAM.saying(A));
    PROGRAM.unenrolled(format!("{PROGRAMS}/extension-b"));
    sh("mkdir -p /run/extensions/test/usr/lib/extension-release.d
        echo ID=_any >/run/extensions/test/usr/lib/extension-release.d/extension-release.test");
    let all_works = || {
        // Process 1 starts services through a descriptor that it opened before the merge.
        sh("systemd-run --quiet --wait true");
        user_sh("unshare -Urm true").succeeds();
    };

    let thaw = frozen();
    sh("systemd-sysext merge");
    all_works();
    assert_refused("/usr/bin/extension-a");
    drop(thaw);
    enroll("/usr/bin/extension-a");
    all_works();
    assert_runs("/usr/bin/extension-a");
    assert_refused("/usr/bin/extension-b");
    assert_eq!(explained("/usr/bin/sort"), "enrolled");
    let through_the_overlay = fs::File::open("/usr/bin/true").unwrap();

    let thaw = frozen();
    sh("systemd-sysext unmerge");
    all_works();
    drop(thaw);
    status();
    assert_eq!(try_run(path_of(&through_the_overlay)).as_deref(), Ok(""));

    let _thaw = frozen();
    sh("systemd-sysext merge");
    assert_runs("/usr/bin/extension-a");
}
