//! Floods and churn.

use std::{
    fs::{self, File},
    process::Command,
    thread,
};

use rustix::{
    io::Errno,
    process::Uid,
    thread::{CpuSet, sched_setaffinity, set_thread_uid},
};

use crate::support::*;

pub(super) fn c7_a_blocked_logger_blocks_nothing() {
    const NAMES: usize = 500;
    const TRIES: usize = 10_000;
    let directory = enter_test_directory();
    many_scripts("a", 10);
    enroll("a");
    many_scripts("b", NAMES);
    let flood = || {
        for index in 0..TRIES {
            assert_eq!(
                Mapping::code(format!("b/{}", index % NAMES)).err(),
                Some(Errno::PERM)
            );
        }
    };
    let denials = || metric(r#"binauth_decisions_total{hook="mmap",verdict="denied""#);
    assert!(Mapping::code("b/0").is_err());
    event_for(&format!("{directory}/b/0"), "mmap");
    let (denied, dropped) = (denials(), metric("binauth_events_dropped_total"));
    {
        let _resume = Afterwards("pkill -CONT -x 'systemd-journal|binauthd'");
        sh("pkill -STOP -x systemd-journal");
        thread::scope(|scope| {
            scope.spawn(flood);
            (0..5).for_each(|index| assert_runs(format!("a/{index}")));
        });
        // With its reader stopped as well, the kernel's buffer is sure to overflow.
        sh("pkill -STOP -x binauthd");
        flood();
        (5..10).for_each(|index| assert_runs(format!("a/{index}")));
    }
    wait_until("every refusal is counted", || {
        denials() >= denied + 2.0 * TRIES as f64
    });
    assert!(metric("binauth_events_dropped_total") > dropped);
    let logged = daemon_log().matches(&directory).count();
    assert!((1..NAMES).contains(&logged), "{logged} lines were logged");
    // Later tests need their events, which the flood's rate limit would drop.
    sh(RESTART);
}

pub(super) fn c8_churn_on_one_cpu() {
    churn(8);
}

pub(super) fn c8_soak() {
    churn(500);
}

fn churn(rounds: usize) {
    const WORKERS: usize = 10;
    enter_test_directory();
    let original = PROGRAM.enrolled("original");
    (0..WORKERS).for_each(|worker| fs::copy(original, worker.to_string()).map(drop).unwrap());
    enroll(".");
    PROGRAM.unenrolled("b");
    let work = |worker: usize| {
        for _ in 0..rounds {
            // In another process: our own children would inherit a descriptor that we wrote to.
            let new = format!("{worker}.new");
            finish(Command::new("cp").args([original, &new])).succeeds();
            fs::rename(new, worker.to_string()).unwrap();
            assert_runs(worker.to_string());
        }
    };
    let usage = || {
        (
            metric("binauth_cache_entries"),
            daemon_figure("status", "RssAnon:"),
        )
    };
    let on_one_cpu = || {
        stay_on_the_first_cpu();
        let workers = || {
            thread::scope(|scope| {
                for worker in 0..WORKERS {
                    scope.spawn(move || work(worker));
                }
            });
        };
        repeating(|| assert_refused("b"), workers);
    };
    let (entries, kib_at_first) = usage();
    // The daemon's threads take their memory when they first have work.
    in_thread(on_one_cpu);
    let kib = usage().1;
    let huge = daemon_figure("smaps_rollup", "AnonHugePages:");
    println!("the daemon went from {kib_at_first} to {kib} KiB, {huge} of them in huge pages");
    in_thread(on_one_cpu);
    fs::remove_file("b").unwrap();
    wait_until("replaced files have left the cache", || {
        usage().0 < entries + 3.0 * WORKERS as f64
    });
    let grown = usage().1.saturating_sub(kib);
    assert!(grown < 4096, "the daemon grew by {grown} KiB");
}

/// The checks of one CPU share memory, and one that hashes lets the others run.
pub(super) fn checks_that_interrupt_each_other_keep_their_verdicts() {
    enter_test_directory();
    let good = vec![1; 4 << 20];
    let bad = [&good[1..], &[2]].concat();
    // Too deep for a tag, so that each mapping takes the whole check.
    let deep = |name: &str| format!("{}{name}", "d/".repeat(20));
    SCRIPT.enrolled(deep("enrolled"));
    SCRIPT.unenrolled(deep("stranger"));
    write_executable("large", &good);
    enroll("large");
    let walk = || {
        assert!(Mapping::code(deep("enrolled")).is_ok());
        assert_eq!(Mapping::code(deep("stranger")).err(), Some(Errno::PERM));
    };
    let hash = || {
        for (content, refusal) in [(&bad, Some(Errno::PERM)), (&good, None)].repeat(4) {
            fs::write("large", content).unwrap();
            assert_eq!(Mapping::code("large").err(), refusal);
        }
    };
    // It would hash the file first, and its descriptor could keep the writer out.
    let thaw = frozen();
    in_thread(|| {
        stay_on_the_first_cpu();
        repeating(walk, || repeating(walk, hash));
    });
    drop(thaw);
    // Later tests need their events, which the rate limit would drop.
    sh(RESTART);
}

/// With the threads that it starts.
fn stay_on_the_first_cpu() {
    let mut first_cpu = CpuSet::new();
    first_cpu.set(0);
    sched_setaffinity(None, &first_cpu).unwrap();
}

/// For changes to a thread that must not outlast the test.
fn in_thread(work: impl FnOnce() + Send) {
    thread::scope(|scope| drop(scope.spawn(work)));
}

pub(super) fn c16_data_files_are_not_hashed() {
    const SIZE: u64 = 1 << 30;
    enter_test_directory();
    // The kernel's hashing counts as reading by the caller.
    let bytes_read =
        || proc_figure("/proc/thread-self/io", "rchar:") + daemon_figure("io", "rchar:");
    let before = bytes_read();
    for index in 0..100 {
        File::create(index.to_string())
            .unwrap()
            .set_len(SIZE)
            .unwrap();
        Mapping::data(index.to_string());
    }
    assert!(bytes_read() - before < SIZE / 4);
    assert!(metric("binauth_cache_misses_total") > 0.0);

    // The same measure does see code being hashed.
    let code = vec![0; 1 << 20];
    write_executable("code", &code);
    enroll("code");
    let before = bytes_read();
    write_executable("code", &code);
    Mapping::code("code").unwrap();
    assert!(bytes_read() - before >= code.len() as u64);
    sh("rm ./*");
}

/// An any-location record lets a user make cache entries at will.
pub(super) fn c18_a_user_cannot_fill_the_cache() {
    let capacity = status()["cache"]["capacity"].as_u64().unwrap();
    enter_test_directory();
    let content = SCRIPT.saying("flood");
    write_executable("roaming", &content);
    binauth!("enroll", "--any-location", "roaming").succeeds();
    many_scripts("cold", 5);
    enroll("cold");
    sh("mkdir mnt; mount -t tmpfs none mnt; binauth status");
    let _revoke = Afterwards("binauth revoke roaming");
    let _unmount = Unmount("mnt");

    in_thread(|| {
        set_thread_uid(Uid::from_raw(USER)).unwrap();
        // The daemon may double the cache meanwhile, and the user's share with it, up to its limit.
        let attempts = 8 * capacity;
        let allowed = (0..attempts).take_while(|index| {
            let path = format!("mnt/{index}");
            fs::write(&path, &content).unwrap();
            Mapping::code(path).is_ok()
        });
        let allowed = allowed.count() as u64;
        assert!(
            (capacity / 8..attempts).contains(&allowed),
            "the user got {allowed} entries in a cache that began with {capacity}"
        );
    });
    for index in 0..5 {
        // A new inode, which needs a new entry.
        sh(&format!("cp cold/{index} new; mv new cold/{index}"));
        assert_runs(format!("cold/{index}"));
    }
}
