//! What `status` says of the bundle and its source.

use std::fmt;

use binauth_policy::{Digest, text::counted};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BundleStatus {
    pub serial: u64,
    pub sha256: Digest,
    pub signer: String,
    pub created: Timestamp,
    pub age_seconds: i64,
    pub applied: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    pub records: usize,
    /// Records of the bundle that were revoked or retired here.
    pub missing_records: usize,
    /// The mode is not the one that the bundle sets.
    pub mode_differs: bool,
}

impl fmt::Display for BundleStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let age = SignedDuration::from_secs(self.age_seconds);
        let (signer, records) = (self.signer.escape_debug(), counted(self.records, "record"));
        write!(
            out,
            "serial {} of {signer}, {age:#} old, {records}",
            self.serial
        )?;
        if self.missing_records > 0 {
            write!(out, ", of which {} withdrawn here", self.missing_records)?;
        }
        if self.mode_differs {
            write!(out, "; it sets the other mode")?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PollStatus {
    pub state: PollState,
    /// Why the state is not `current`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// When the source last answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reached: Option<Timestamp>,
    pub failures: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PollState {
    /// The host has what the source offers.
    Current,
    /// The rollout has not reached it yet.
    Waiting,
    Refused,
    Unreachable,
}

impl PollState {
    pub const ALL: [Self; 4] = [
        Self::Current,
        Self::Waiting,
        Self::Refused,
        Self::Unreachable,
    ];

    pub fn is_fault(self) -> bool {
        matches!(self, Self::Refused | Self::Unreachable)
    }
}

impl fmt::Display for PollState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for PollStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state.fmt(out)?;
        if let Some(time) = self.reached {
            write!(out, ", last reached at {time:.0}")?;
        }
        // The detail of a fault is left out here, since `status` shows it as a warning.
        match &self.detail {
            Some(detail) if !self.state.is_fault() => write!(out, ": {detail}"),
            _ => Ok(()),
        }
    }
}
