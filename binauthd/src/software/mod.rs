//! What software a file belongs to.

pub(crate) mod distribution;
pub(crate) mod naming;
pub(crate) mod package;
mod purl;

pub(crate) use purl::Purl;
