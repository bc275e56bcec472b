//! Maps grow, and settings change, by attaching a new set of hooks.

use std::{fs, thread, time::Duration};

use rustix::io::Errno;

use crate::support::*;

/// Leaves the one CPU to the verifier for most of the time.
fn pause() {
    thread::sleep(Duration::from_millis(100));
}

fn hook_set() -> String {
    sh("ls -d /sys/fs/bpf/binauth/hooks-*")
}

pub(super) fn the_policy_maps_grow_with_no_gap() {
    let directory = enter_test_directory();
    let (a, b) = (PROGRAM.enrolled("a"), PROGRAM.unenrolled("b"));
    // More than the maps have room for, also after the other test has grown them.
    let list = (0..10_000).map(|number| format!("{number:064x}  {directory}/absent/{number}\n"));
    fs::write("list", String::from_iter(list)).unwrap();
    let before = hook_set();
    repeating(
        || {
            assert_runs(a);
            assert_refused(b);
            pause();
        },
        || {
            binauth!("import", "--format", "sha256sum", "list").succeeds();
        },
    );
    assert_ne!(hook_set(), before);
    assert_eq!(program_sets(), 1);
    assert_eq!(records_under(directory + "/absent").len(), 10_000);
}

pub(super) fn the_cache_grows_and_keeps_its_guards() {
    enter_test_directory();
    let _in_use = Mapping::code(LIBRARY.enrolled("a.so")).unwrap();
    let capacity = || status()["cache"]["capacity"].as_u64().unwrap();
    let before = capacity();
    // Root's share is half, and it counts as crowded at three quarters.
    many_scripts("many", before as usize * 3 / 8 + 1);
    enroll("many");
    for script in fs::read_dir("many").unwrap() {
        Mapping::code(script.unwrap().path()).unwrap();
    }
    wait_until("the cache has grown", || capacity() > before);
    assert_eq!(open_for_writing("a.so").err(), Some(Errno::TXTBSY));
    assert_loads("a.so");
}

pub(super) fn status_says_enforcing_throughout() {
    repeating(
        || {
            assert_eq!(status()["enforcing"], true);
            pause();
        },
        || drop(configured("[profile.host]\nkernel = 'open'")),
    );
}
