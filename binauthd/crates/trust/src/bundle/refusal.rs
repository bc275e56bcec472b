//! Why a bundle is turned down.

use crate::signature::{Fault, FaultKind};

/// Why a bundle, or a local change to what one brought, was turned down.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("not a usable bundle: {0}")]
    Malformed(String),
    #[error("the bundle is refused: {0}")]
    Signature(Fault),
    #[error("no signer is trusted for bundles; add one with `binauth trust add --for bundles`")]
    NoSigner,
    #[error("bundle {serial} expired at {at:.0}")]
    Expired { serial: u64, at: jiff::Timestamp },
    #[error("bundle {serial} is older than bundle {current}, which this host has")]
    Older { serial: u64, current: u64 },
    #[error(
        "this host has another bundle with the serial {0}; a changed bundle needs a higher one"
    )]
    SerialReused(u64),
    #[error("bundle {serial} is for hosts with the role {wanted}; see `bundle.roles`")]
    OtherRole { serial: u64, wanted: String },
    #[error(
        "bundle {serial} has reached {percent}% of hosts, and this one is at position {position}"
    )]
    Waiting {
        serial: u64,
        percent: u8,
        position: u8,
    },
    #[error(
        "{what} belongs to bundle {serial}; only a newer bundle or `binauth bundle remove` changes it"
    )]
    Held { what: String, serial: u64 },
}

impl Refusal {
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Signature(fault) => {
                matches!(fault.kind, FaultKind::Altered | FaultKind::Malformed)
            }
            other => matches!(other, Self::Malformed(_)),
        }
    }
}
