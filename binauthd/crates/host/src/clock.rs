//! The clock that the hooks read.

/// Nanoseconds since boot, counting suspend: the hooks' clock.
pub fn boot_time() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
