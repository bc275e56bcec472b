//! `cargo xtask package`: what ships.

mod deb;
mod oci;
mod payload;
mod rpm;

use anyhow::Result;

use crate::arch::Arch;
pub use deb::deb;
pub use oci::oci;
pub use rpm::rpm;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Builds every package, and prints where it is.
pub fn all() -> Result<()> {
    for arch in Arch::ALL {
        println!("{}", deb(arch)?.display());
        println!("{}", rpm(arch)?.display());
    }
    println!("{}", oci()?.display());
    Ok(())
}
