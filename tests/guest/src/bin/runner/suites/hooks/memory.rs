//! Memory that programs make executable for good reasons.

use std::{fs, process::Command};

use guest_tests::RUNNER;
use rustix::{fs::MemfdFlags, io::Errno};

use crate::support::*;

pub(super) fn a_first_mprotect_passes() {
    enter_test_directory();
    LIBRARY.enrolled("a.so");
    let _thaw = frozen();
    // A new inode, of which no digest is known.
    sh("cp a.so new; mv new a.so");
    let data = Mapping::data("a.so");
    // Being read as data keeps no writer out.
    drop((open_for_writing("a.so").unwrap(), data));
    assert_eq!(Mapping::data("a.so").make_executable(), Ok(()));
    fs::rename(LIBRARY.unenrolled("new"), "a.so").unwrap();
    assert_eq!(Mapping::data("a.so").make_executable(), Err(Errno::PERM));
}

pub(super) fn huge_pages_can_become_code() {
    assert_eq!(Mapping::huge(None).make_executable(), Ok(()));
    let memfd = rustix::fs::memfd_create("anon_hugepage", MemfdFlags::HUGETLB).unwrap();
    assert_eq!(
        Mapping::huge(Some(&memfd.into())).make_executable(),
        Err(Errno::PERM)
    );
}

pub(super) fn a_jit_compiler_may_share_a_memfd() {
    let jit = format!("{}/jit", enter_test_directory());
    fs::copy(RUNNER, &jit).unwrap();
    binauth!("enroll", "--jit", jit).succeeds();
    let _revoke = Afterwards("binauth revoke jit");
    let inject = |program, route| finish(Command::new(program).args(["inject", route])).code;
    let refused = Some(Errno::PERM.raw_os_error());
    for route in ["memfd", "memfd-later"] {
        assert_eq!(inject(jit.as_str(), route), Some(0), "{route}");
        assert_eq!(inject(RUNNER, route), refused, "{route}");
    }
    // As a library is mapped.
    assert_eq!(inject(&jit, "memfd-private"), refused);
}
