//! A disk that is edited while the host hibernates.

use std::fs;

use super::images::change_the_program_in;
use crate::support::*;

/// The last of its boot, since /share does not survive a sleep.
pub(super) fn no_digest_outlives_hibernation() {
    enter_test_directory();
    write_executable("tree/a", &PROGRAM.saying(A));
    sh(
        "mkfs.ext4 -q -F -d tree /dev/vdb 8M; mkdir mnt; mount -o ro /dev/vdb mnt; mkswap -q /dev/vdc; swapon /dev/vdc",
    );
    enroll("mnt/a");
    assert_runs("mnt/a");
    assert_runs(PROGRAM.enrolled("intact"));
    // No hook sees a write to the disk itself, as none would during the sleep.
    change_the_program_in("/dev/vdb");
    assert_eq!(try_run("mnt/a").as_deref(), Ok(B));

    let cache = || sh("cd /sys/fs/bpf/binauth; echo cache-*");
    let old = cache();
    // Writes the image of the memory, and restores it without powering off.
    sh("cat /sys/class/block/vdc/dev >/sys/power/resume; echo test_resume >/sys/power/disk");
    fs::write("/sys/power/state", "disk").unwrap();
    wait_until("the cache has been replaced", || !cache().contains(&old));
    assert_refused("mnt/a");
    assert_runs("intact");
    crate::cut_power();
}
