//! Each kind of filesystem, and those that are not cached.

use std::fs;

use guest_tests::REPLACE_SERVED_FILE;

use crate::support::*;

const DISK: &str = "/dev/vdb";

/// Mounts on `mnt` until the result is dropped.
pub(super) fn mounted(arguments: &str) -> Unmount {
    // The daemon has seen a mount by the time that it answers.
    sh(&format!(
        "mkdir -p mnt; mount {arguments} mnt; binauth status"
    ));
    Unmount("mnt")
}

fn check_the_basics() {
    assert_runs(PROGRAM.enrolled("mnt/bin/a"));
    assert_loads(LIBRARY.enrolled("mnt/a.so"));
    assert_refused(PROGRAM.unenrolled("mnt/bin/b"));
    sh("cp --reflink=auto mnt/bin/a mnt/bin/copy");
    assert_refused("mnt/bin/copy");
    fs::rename("mnt/bin", "mnt/moved").unwrap();
    assert_refused("mnt/moved/a");
    fs::rename("mnt/moved", "mnt/bin").unwrap();
    assert_runs("mnt/bin/a");
    patch(&open_for_writing("mnt/a.so").unwrap(), LIBRARY, B);
    assert_does_not_load("mnt/a.so");
}

fn check_disk(mkfs: &str) {
    enter_test_directory();
    sh(&format!("{mkfs} {DISK}"));
    let mount = mounted(DISK);
    check_the_basics();
    drop(mount);

    // Mounted elsewhere, nothing on it is enrolled.
    sh(&format!("mkdir other; mount {DISK} other; binauth status"));
    let elsewhere = Unmount("other");
    assert_refused("other/bin/a");
    drop(elsewhere);

    let _mount = mounted(DISK);
    assert_runs("mnt/bin/a");
    assert_refused("mnt/bin/b");
}

pub(super) fn ext4() {
    check_disk("mkfs.ext4 -q -F");
}

pub(super) fn xfs() {
    check_disk("mkfs.xfs -q -f");
}

pub(super) fn btrfs() {
    check_disk("mkfs.btrfs -q -f");
}

/// Subvolumes share a device and repeat inode numbers.
pub(super) fn btrfs_subvolumes_and_snapshots() {
    enter_test_directory();
    sh(&format!("mkfs.btrfs -q -f {DISK}"));
    let mount = mounted(DISK);
    sh("btrfs subvolume create mnt/one; btrfs subvolume create mnt/two");
    assert_runs(PROGRAM.enrolled("mnt/one/a"));
    PROGRAM.unenrolled("mnt/two/a");
    assert_eq!(sh("stat -c %i mnt/one/a"), sh("stat -c %i mnt/two/a"));
    assert_refused("mnt/two/a");

    sh("btrfs subvolume snapshot mnt/one mnt/snapshot");
    assert_refused("mnt/snapshot/a");
    enroll("mnt/snapshot/a");
    assert_runs("mnt/snapshot/a");
    patch(&open_for_writing("mnt/snapshot/a").unwrap(), PROGRAM, B);
    assert_refused("mnt/snapshot/a");
    assert_runs("mnt/one/a");
    drop(mount);

    let mount = mounted(&format!("-o subvol=one {DISK}"));
    enroll("mnt/a");
    assert_runs("mnt/a");
    drop(mount);
    let _mount = mounted(&format!("-o subvol=two {DISK}"));
    assert_refused("mnt/a");
}

pub(super) fn tmpfs() {
    enter_test_directory();
    let _mount = mounted("-t tmpfs none");
    check_the_basics();
}

pub(super) fn a_loop_device_that_a_user_can_write_is_untrusted() {
    enter_test_directory();
    sh("truncate --size=8M image; mkfs.ext4 -q image");
    let mount = mounted("-o loop image");
    assert_runs(PROGRAM.enrolled("mnt/a"));
    drop(mount);

    sh("chown user image");
    let _mount = mounted("-o loop image");
    assert_refused("mnt/a");
    assert_eq!(explained("mnt/a"), "untrusted-filesystem");
}

pub(super) fn c6_a_network_filesystem_must_be_listed() {
    let served = "/share/served";
    write_executable(served, &PROGRAM.saying(A));
    enroll(served);
    assert_eq!(fs::read(served).unwrap(), PROGRAM.saying(A));
    assert_refused(served);
    assert_eq!(explained(served), "untrusted-filesystem");

    let directory = enter_test_directory();
    PROGRAM.enrolled("mnt/served");
    let _settings = configured(&format!("uncached_mounts = ['{directory}/mnt']"));
    // As after an automount, the program starts before the daemon has seen the mount.
    let thaw = frozen();
    sh("mount --bind /share mnt");
    let _unmount = Unmount("mnt");
    assert_runs("mnt/served");
    drop(thaw);
    status();
    assert_runs(served);
    assert_refused(PROGRAM.unenrolled("/share/replacement"));
    println!("{REPLACE_SERVED_FILE}");
    wait_until("the server has changed A", || {
        fs::read(served).unwrap() == PROGRAM.saying(B)
    });
    assert_refused(served);
}

pub(super) fn without_the_cache_every_use_is_hashed() {
    enter_test_directory();
    LIBRARY.enrolled("a.so");
    let size = LIBRARY.saying(A).len() as u64;
    let hashes_in_ten_uses = || {
        let before = proc_figure("/proc/thread-self/io", "rchar:");
        (0..10).for_each(|_| drop(Mapping::code("a.so").unwrap()));
        (proc_figure("/proc/thread-self/io", "rchar:") - before) / size
    };
    assert!(hashes_in_ten_uses() <= 1);

    let _settings = configured("cache = false");
    assert_eq!(hashes_in_ten_uses(), 10);
    patch(&open_for_writing("a.so").unwrap(), LIBRARY, B);
    assert!(Mapping::code("a.so").is_err());
    assert_refused(PROGRAM.unenrolled("b"));
}
