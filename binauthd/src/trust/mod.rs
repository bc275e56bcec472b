//! The signers that a host trusts, and the records that rest on them.

pub(crate) mod files;
pub(crate) mod replace;
