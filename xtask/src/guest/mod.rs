//! Throwaway Debian guests under QEMU: the only place where binauth's tests enforce anything.

mod debugger;
mod disk;
mod emulator;
mod image;
pub(crate) mod initramfs;
mod kernel;
mod machine;
mod qemu;
mod share;
mod swtpm;

pub use debugger::Debugger;
pub use disk::{Disk, INSTALL};
pub use image::Image;
pub use kernel::Kernel;
pub use machine::{Ending, Guest, Machine};
pub use swtpm::Swtpm;
