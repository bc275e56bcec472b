//! Set-up, packaging and throwaway guests, for `cargo xtask` and the benchmark.

use std::path::{Path, PathBuf};

pub mod arch;
pub mod archive;
pub mod cache;
pub mod cargo;
mod cross;
pub mod demo;
pub mod fixture;
pub mod guest;
pub mod lint;
pub mod package;
pub mod platform;
pub mod process;
pub mod setup;
pub mod test;
pub mod vm;

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Where everything that is built from this checkout goes.
pub fn target() -> PathBuf {
    workspace().join("target")
}
