//! What software a file belongs to.

pub mod advisory;
pub mod cyclonedx;
pub mod distribution;
mod manager;
pub mod naming;
pub mod package;
mod purl;
mod registry;
mod version;

pub use manager::Manager;
pub use purl::Purl;
pub use registry::Registry;
pub use version::compare_file_names;
