//! What software a file belongs to.

pub(crate) mod advisory;
pub(crate) mod cyclonedx;
pub(crate) mod distribution;
pub(crate) mod naming;
pub(crate) mod package;
mod purl;
mod version;

pub(crate) use purl::Purl;
pub(crate) use version::compare_file_names;
