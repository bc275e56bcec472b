//! Loads and unloads each library that it is given. Prints the reason for each that fails.
#![no_std]
#![no_main]

use core::ffi::{CStr, c_char, c_int, c_void};

mod c;

const RTLD_NOW: c_int = 2;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlclose(library: *mut c_void) -> c_int;
    fn dlerror() -> *const c_char;
}

#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, arguments: *const *const c_char) -> c_int {
    let mut status = 0;
    for index in 1..count as usize {
        // SAFETY: libc passes `count` strings, and dlerror has a message after a failed dlopen.
        unsafe {
            let library = dlopen(*arguments.add(index), RTLD_NOW);
            if library.is_null() {
                c::print(CStr::from_ptr(dlerror()));
                status = 1;
            } else {
                dlclose(library);
            }
        }
    }
    status
}
