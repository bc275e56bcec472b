//! A file that has changed, or could be changing, does not run.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use rustix::io::Errno;

use crate::support::*;

pub(super) fn a_modified_program_is_refused_until_restored() {
    let directory = enter_test_directory();
    assert_runs(PROGRAM.enrolled("a"));
    let invalidations = metric("binauth_cache_invalidations_total");
    // Not B, which `explain` would know from the test that enrols it elsewhere.
    patch(&open_for_writing("a").unwrap(), PROGRAM, "fresh");
    assert_refused("a");
    assert_eq!(explained("a"), "modified");
    assert_eq!(
        event_for(&format!("{directory}/a"), "exec")["reason"],
        "modified"
    );
    assert!(metric("binauth_cache_invalidations_total") > invalidations);
    patch(&open_for_writing("a").unwrap(), PROGRAM, A);
    assert_runs("a");
}

pub(super) fn truncation_is_noticed() {
    enter_test_directory();
    let size = PROGRAM.saying(A).len();
    for script in [
        // By path, which opens nothing, and back to the same size.
        format!("perl -e 'truncate \"a\", 2000 and truncate \"a\", {size} or die $!'"),
        format!("truncate --size=2000 a; truncate --size={size} a"),
        "truncate --size=+1 a".to_owned(),
    ] {
        assert_runs(PROGRAM.enrolled("a"));
        sh(&script);
        assert_refused("a");
    }
}

pub(super) fn a_mapped_library_can_be_replaced_but_not_written() {
    let directory = enter_test_directory();
    let mapping = Mapping::code(LIBRARY.enrolled("a.so")).unwrap();
    assert_eq!(open_for_writing("a.so").err(), Some(Errno::TXTBSY));
    try_sh("perl -e 'truncate \"a.so\", 0 or die $!'")
        .fails()
        .says("Text file busy");
    assert_eq!(
        event_for(&format!("{directory}/a.so"), "write")["verdict"],
        "denied"
    );
    assert_loads("a.so");
    drop(mapping);
    assert_eq!(open_for_writing("a.so").err(), None);

    let _mapping = Mapping::code("a.so").unwrap();
    sh("cp a.so new; mv new a.so");
    assert_loads("a.so");
    fs::rename(LIBRARY.unenrolled("new"), "a.so").unwrap();
    assert_does_not_load("a.so");
}

pub(super) fn mapping_an_unenrolled_file_blocks_no_writer() {
    enter_test_directory();
    let _reader = Mapping::data(LIBRARY.unenrolled("b.so"));
    assert_eq!(Mapping::code("b.so").err(), Some(Errno::PERM));
    assert_eq!(open_for_writing("b.so").err(), None);
}

pub(super) fn c1_a_kept_descriptor_changes_no_code() {
    enter_test_directory();
    assert_loads(LIBRARY.enrolled("a.so"));
    let writer = open_for_writing("a.so").unwrap();
    let modified = writer.metadata().unwrap().modified().unwrap();
    assert_does_not_load("a.so");
    assert_eq!(Mapping::code("a.so").err(), Some(Errno::TXTBSY));

    patch(&writer, LIBRARY, B);
    writer.set_modified(modified).unwrap();
    assert_does_not_load("a.so");
    drop(writer);
    assert_does_not_load("a.so");
    patch(&open_for_writing("a.so").unwrap(), LIBRARY, A);
    assert_loads("a.so");
}

pub(super) fn c3_a_racing_writer_changes_no_code() {
    race_a_writer(100);
}

pub(super) fn c3_soak() {
    race_a_writer(5000);
}

/// Goes on until the loader and the writer have each won and lost `rounds` times.
fn race_a_writer(rounds: usize) {
    enter_test_directory();
    assert_loads(LIBRARY.enrolled("a.so"));
    let (writes, mut loads, mut refusals) = (AtomicUsize::new(0), 0, 0);
    let mut attempt = 0;
    let write = || {
        for word in [B, A] {
            if let Ok(file) = open_for_writing("a.so") {
                patch(&file, LIBRARY, word);
                writes.fetch_add(1, Relaxed);
            }
        }
        // Pauses of many lengths, so that loads are cut short at many points.
        attempt += 1;
        thread::sleep(Duration::from_micros(attempt % 50 * 100));
    };
    repeating(write, || {
        while loads.min(refusals).min(writes.load(Relaxed)) < rounds {
            for line in finish(loader().args(["./a.so"; 200])).stdout.lines() {
                assert!(
                    line == A || line.contains("failed to map"),
                    "printed {line:?}"
                );
                *(if line == A { &mut loads } else { &mut refusals }) += 1;
            }
        }
    });
}

pub(super) fn c18_a_refused_writer_starves_nobody() {
    enter_test_directory();
    let _mapping = Mapping::code(LIBRARY.enrolled("a.so")).unwrap();
    let mut loader = loader();
    repeating(
        || assert_eq!(open_for_writing("a.so").err(), Some(Errno::TXTBSY)),
        || {
            let loaded = finish(loader.args(["./a.so"; 500]));
            assert_eq!(loaded.succeeds().stdout, format!("{A}\n").repeat(500));
        },
    );
}
