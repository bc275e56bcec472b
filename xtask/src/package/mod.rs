//! `cargo xtask package`: what ships.

mod deb;
mod payload;

use anyhow::Result;

pub use deb::deb;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Builds every package, and prints where it is.
pub fn all() -> Result<()> {
    println!("{}", deb()?.display());
    Ok(())
}
