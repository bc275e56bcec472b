//! Every way to get code from a file into a process.

use std::{fs, process::Command};

use rustix::{fs::SealFlags, io::Errno};

use crate::support::*;

pub(super) fn only_enrolled_programs_run() {
    let directory = enter_test_directory();
    assert_runs(PROGRAM.enrolled("a"));
    assert_refused(PROGRAM.unenrolled("b"));
    let for_user = |name| word_of(as_user(format!("{directory}/{name}")).output());
    assert_eq!(for_user("a").as_deref(), Ok(A));
    assert_eq!(for_user("b"), Err(Errno::PERM));
}

pub(super) fn a_script_and_its_interpreter_are_both_checked() {
    let directory = enter_test_directory();
    assert_runs(SCRIPT.enrolled("a"));
    assert_refused(SCRIPT.unenrolled("b"));

    PROGRAM.unenrolled("interpreter");
    write_executable("script", format!("#!{directory}/interpreter\n").as_bytes());
    enroll("script");
    assert_refused("script");
    PROGRAM.enrolled("interpreter");
    assert_runs("script");
}

/// Enrols `a`, whose loader is `./ld.so`.
fn enrol_a_program_with_its_own_loader() {
    let mut program = PROGRAM.saying(A);
    let name = (program.windows(LD_SO.len())).position(|bytes| bytes == LD_SO.as_bytes());
    program[name.unwrap()..][..8].copy_from_slice(b"./ld.so\0");
    write_executable("a", &program);
    enroll("a");
}

pub(super) fn the_elf_loader_is_checked() {
    enter_test_directory();
    enrol_a_program_with_its_own_loader();
    fs::copy(LD_SO, "ld.so").unwrap();

    // The loader is mapped past the point where exec can return, so the process is killed.
    let refused = finish(&mut Command::new("./a"));
    assert_eq!((refused.code, refused.stdout.as_str()), (None, ""));
    enroll("ld.so");
    assert_runs("a");
}

/// Such a loader can still point the process at other code, and prepare the data for it.
pub(super) fn a_loader_with_no_executable_segment_is_checked() {
    const HEADER: usize = 56;
    let directory = enter_test_directory();
    enrol_a_program_with_its_own_loader();
    let mut loader = fs::read(LD_SO).unwrap();
    let (start, count) = (usize::from(loader[32]), usize::from(loader[56]));
    for header in loader[start..].chunks_mut(HEADER).take(count) {
        header[4] &= !1;
    }
    write_executable("ld.so", &loader);

    // Either way the process dies, so only the event tells.
    finish(&mut Command::new("./a")).fails();
    let path = format!("{directory}/ld.so");
    assert_eq!(event_for(&path, "mmap")["reason"], "not-enrolled");
}

pub(super) fn launching_through_ld_so_is_checked() {
    enter_test_directory();
    PROGRAM.enrolled("a");
    PROGRAM.unenrolled("b");
    assert_eq!(sh(&format!("{LD_SO} ./a")), A);
    assert_eq!(
        try_sh(&format!("{LD_SO} ./b"))
            .fails()
            .says("failed to map")
            .stdout,
        ""
    );
}

pub(super) fn only_enrolled_libraries_load() {
    enter_test_directory();
    assert_loads(LIBRARY.enrolled("a.so"));
    assert_does_not_load(LIBRARY.unenrolled("b.so"));
    assert_eq!(sh("LD_PRELOAD=./a.so /usr/bin/true"), A);
    assert_eq!(
        try_sh("LD_PRELOAD=./b.so /usr/bin/true")
            .says("cannot be preloaded")
            .stdout,
        ""
    );
}

pub(super) fn executable_mappings_are_checked() {
    let directory = enter_test_directory();
    assert_eq!(Mapping::code(LIBRARY.enrolled("a.so")).err(), None);
    assert_eq!(
        Mapping::code(LIBRARY.unenrolled("b.so")).err(),
        Some(Errno::PERM)
    );
    Mapping::data("b.so");
    assert_eq!(
        event_for(&format!("{directory}/b.so"), "mmap")["verdict"],
        "denied"
    );
}

pub(super) fn mprotect_of_a_file_is_checked() {
    let directory = enter_test_directory();
    assert_eq!(
        Mapping::data(LIBRARY.enrolled("a.so")).make_executable(),
        Ok(())
    );
    assert_eq!(
        Mapping::data(LIBRARY.unenrolled("b.so")).make_executable(),
        Err(Errno::PERM)
    );
    assert_eq!(
        event_for(&format!("{directory}/b.so"), "mprotect")["verdict"],
        "denied"
    );

    patch(&open_for_writing("a.so").unwrap(), LIBRARY, B);
    assert_eq!(Mapping::data("a.so").make_executable(), Err(Errno::PERM));
    // Compilers at run time go on working.
    assert_eq!(Mapping::anonymous().make_executable(), Ok(()));
}

pub(super) fn a_gained_set_user_id_bit_is_refused() {
    let a = PROGRAM.enrolled(format!("{}/a", enter_test_directory()));
    user_sh(&a).succeeds().says(A);
    sh("chmod u+s a");
    user_sh(&a).exits(126);
    assert_eq!(explained(&a), "gained-privilege");
    enroll(&a);
    user_sh(&a).succeeds().says(A);
}

pub(super) fn a_memfd_needs_seals_and_an_any_location_record() {
    enter_test_directory();
    let run_from_memory = |word, seals| {
        let memfd = memfd(&PROGRAM.saying(word), seals);
        let path = path_of(&memfd);
        let result = try_run(&path);
        assert_eq!(Mapping::code(&path).err(), result.clone().err());
        result
    };
    let fixed_size = SealFlags::GROW | SealFlags::SHRINK;
    let sealed = fixed_size | SealFlags::WRITE | SealFlags::SEAL;
    PROGRAM.enrolled("a");
    write_executable("roaming", &PROGRAM.saying("memfd"));
    binauth!("enroll", "--any-location", "roaming").succeeds();

    assert_eq!(run_from_memory("memfd", sealed).as_deref(), Ok("memfd"));
    assert_eq!(
        run_from_memory("memfd", SealFlags::empty()),
        Err(Errno::PERM)
    );
    assert_eq!(run_from_memory("memfd", fixed_size), Err(Errno::PERM));
    assert_eq!(run_from_memory(A, sealed), Err(Errno::PERM));
    assert_eq!(run_from_memory(B, sealed), Err(Errno::PERM));
    wait_until("an event says anonymous-code", || {
        events()
            .iter()
            .any(|event| event["reason"] == "anonymous-code")
    });
    assert_eq!(sh("cp roaming elsewhere; ./elsewhere"), "memfd");
    binauth!("revoke", "roaming").succeeds();
    assert_refused("elsewhere");
}

pub(super) fn at_execve_check_gives_the_verdict_of_an_exec() {
    enter_test_directory();
    let ask = |path: &str| check_exec(&fs::File::open(path).unwrap());
    let has_group = status()["hook_groups"].to_string().contains("exec_check");
    if ask(PROGRAM.enrolled("a")) == Err(Errno::INVAL) {
        // Before Linux 6.14 nothing can be asked, so nothing is approved.
        assert!(!has_group);
        return assert_eq!(ask(PROGRAM.unenrolled("b")), Err(Errno::INVAL));
    }
    assert!(has_group);
    assert_eq!([ask("a"), ask(SCRIPT.enrolled("script"))], [Ok(()); 2]);
    sh("cp a copy; chmod u+s a; echo >>script");
    for path in [PROGRAM.unenrolled("b"), "copy", "a", "script"] {
        assert_eq!(
            (ask(path), try_run(path)),
            (Err(Errno::PERM), Err(Errno::PERM)),
            "{path}"
        );
    }
    let _enforce = auditing();
    assert_eq!(ask("b"), Ok(()));
}
