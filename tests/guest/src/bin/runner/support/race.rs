//! Doing two things at once.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

/// Calls `repeated` over and over, at least once, for as long as `main` runs.
pub(crate) fn repeating(mut repeated: impl FnMut() + Send, main: impl FnOnce()) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            repeated();
            while !done.load(Ordering::Relaxed) {
                repeated();
            }
        });
        let result = panic::catch_unwind(AssertUnwindSafe(main));
        done.store(true, Ordering::Relaxed);
        result.unwrap_or_else(|cause| panic::resume_unwind(cause));
    });
}
