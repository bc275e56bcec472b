//! One set of hooks takes the place of another.

use std::fs;

use crate::support::*;

/// Linux panics if the old hooks are freed while the new ones keep a task that will call them next.
pub(super) fn the_host_outlives_a_replacement_during_a_slow_hash() {
    let large = PROGRAM.unenrolled(enter_test_directory() + "/large");
    let file = fs::File::options().append(true).open(&large).unwrap();
    file.set_len(48 << 20).unwrap();
    drop(file);
    enroll(&large);
    let configuration = configured("cache = false");
    repeating(
        || drop(try_run(&large).unwrap()),
        || {
            let configuration =
                configuration.changed_to("cache = false\n[profile.host]\nkernel = 'open'");
            drop(configuration);
        },
    );
    assert_eq!(program_sets(), 1);
    assert_enforcing();
}
