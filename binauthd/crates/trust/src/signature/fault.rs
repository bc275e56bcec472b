//! Why a signature was not accepted.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// Ordered by how much the fault tells: of several signatures that fail, the last kind is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Unsigned,
    Malformed,
    Unsupported,
    WeakDigest,
    Untrusted,
    Altered,
    WrongUsage,
    OutOfScope,
    NotYetValid,
    Expired,
    Revoked,
}

impl FaultKind {
    pub fn because(self, detail: impl fmt::Display) -> Fault {
        Fault {
            kind: self,
            detail: detail.to_string(),
        }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{kind}: {detail}")]
pub struct Fault {
    #[serde(rename = "fault")]
    pub kind: FaultKind,
    pub detail: String,
}

/// The first success, or else the most telling fault; `otherwise` if there is neither.
pub(super) fn first_success<T>(
    attempts: impl IntoIterator<Item = Result<T, Fault>>,
    otherwise: impl FnOnce() -> Fault,
) -> Result<T, Fault> {
    let mut worst: Option<Fault> = None;
    for attempt in attempts {
        match attempt {
            Ok(success) => return Ok(success),
            Err(fault) if worst.as_ref().is_some_and(|worst| worst.kind >= fault.kind) => {}
            Err(fault) => worst = Some(fault),
        }
    }
    Err(worst.unwrap_or_else(otherwise))
}

/// A verdict on the file, or a failure to reach one.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Io(#[from] io::Error),
}
