//! The programs that watch the kernel. They are an object of their own, so that they add nothing
//! to the loading of the hooks and cannot make that fail. None of them refuses anything.

#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

mod credentials;
mod modules;
#[expect(
    unsafe_code,
    reason = "the only raw access to kernel memory and helpers"
)]
mod sys;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier rejects this loop, so a program that could panic never loads.
    loop {}
}
