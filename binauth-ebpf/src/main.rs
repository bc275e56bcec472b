//! The BPF programs. `docs/architecture.md` explains them.

#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]
#![cfg_attr(feature = "lean", allow(dead_code, reason = "the full build uses it"))]

mod arguments;
mod buffer;
mod cache;
mod case;
mod check;
mod containers;
mod digest;
mod event;
mod filesystems;
mod guard;
mod hooks;
mod images;
mod install;
#[expect(
    unsafe_code,
    reason = "the only raw access to kernel memory and helpers"
)]
mod kernel;
mod location;
mod maps;
mod paths;
mod policy;
mod privileges;
mod profile;
mod program;
mod report;
mod requests;
mod self_test;
mod survey;
mod tag;
mod target;
mod usage;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier rejects this loop, so a program that could panic never loads.
    loop {}
}
