//! The little of libc that the samples use.

use core::ffi::{CStr, c_char, c_int};

#[link(name = "c")]
unsafe extern "C" {
    fn puts(line: *const c_char) -> c_int;
    safe fn abort() -> !;
}

pub(crate) fn print(line: &CStr) {
    // SAFETY: `line` ends with a NUL.
    unsafe { puts(line.as_ptr()) };
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
