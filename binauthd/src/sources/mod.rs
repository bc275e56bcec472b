//! Where records come from. Every source yields a [`Harvest`].

use serde::Serialize;

use crate::policy::{RawPath, Record};

/// The records that a source offers, and what it had to leave out.
#[derive(Debug, Default)]
pub(crate) struct Harvest {
    pub(crate) records: Vec<Record>,
    pub(crate) skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Skipped {
    #[serde(flatten)]
    pub(crate) path: RawPath,
    /// A short phrase for the administrator, the same for items of one kind.
    pub(crate) reason: String,
}
