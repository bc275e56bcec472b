//! The files of an overlay, which the host may run as containers do.

use std::fs::{self, File};

use rustix::{io::Errno, mm::ProtFlags};

use crate::support::*;

/// Behind an early descriptor the mapping would be the lower file, and the hash that of the upper.
pub(super) fn k3_a_copy_up_changes_no_code() {
    enter_test_directory();
    let _clean = Afterwards("binauth revoke merged; umount --lazy merged");
    write_executable("lower/early", &PROGRAM.saying(B));
    write_executable("lower/owned", &PROGRAM.saying(A));
    sh(
        "mkdir upper work merged; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,metacopy=on none merged",
    );
    let early = File::open("merged/early").unwrap();
    fs::write("merged/early", PROGRAM.saying(A)).unwrap();
    enroll("merged");
    assert_eq!(
        Mapping::new(&early, ProtFlags::EXEC).err(),
        Some(Errno::PERM)
    );
    drop(early);
    assert_runs("merged/early");
    Mapping::data("merged/early").make_executable().unwrap();
    assert_refused("lower/early");

    sh("chown user merged/owned");
    assert_runs("merged/owned");
    patch(&open_for_writing("merged/owned").unwrap(), PROGRAM, B);
    assert_refused("merged/owned");
}
