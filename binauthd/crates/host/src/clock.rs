//! The clocks that the hooks read.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};

fn nanoseconds(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Nanoseconds since boot, counting suspend: the hooks' clock.
pub fn boot_time() -> u64 {
    nanoseconds(ClockId::Boottime)
}

/// Nanoseconds spent in suspend and hibernation.
pub fn time_asleep() -> u64 {
    // A pause between the two readings makes the result too small, so the best of a few is taken.
    let read = |_| boot_time().saturating_sub(nanoseconds(ClockId::Monotonic));
    (0..3).map(read).max().unwrap_or(0)
}

/// Becomes readable when the host wakes from sleep, or its clock is set.
pub struct Wakeups(OwnedFd);

impl Wakeups {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = timerfd_create(TimerfdClockId::Realtime, flags)?;
        let after = |tv_sec| Timespec { tv_sec, tv_nsec: 0 };
        let never = Itimerspec {
            it_interval: after(0),
            it_value: after(i64::MAX),
        };
        let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
        timerfd_settime(&timer, flags, &never)?;
        Ok(Self(timer))
    }

    /// Waits for the next one from now on.
    pub fn clear(&self) {
        // The read reports the jump as an error, or finds that there was none.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Wakeups {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
