//! Program A, which prints its word. B is the same file with another word patched in.
#![no_std]
#![no_main]

mod c;

#[unsafe(no_mangle)]
extern "C" fn main() -> core::ffi::c_int {
    c::print(c"alpha");
    0
}
