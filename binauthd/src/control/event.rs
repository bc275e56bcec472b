//! A refusal, as it is stored and shown.

use std::fmt;

use binauth_common::event::Hook;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    policy::{Digest, Name, RawPath, Reason},
    text::Escaped,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Verdict {
    Allowed,
    Denied,
    WouldDeny,
}

impl Verdict {
    pub(crate) fn new(reason: Reason, enforcing: bool) -> Self {
        match reason {
            Reason::Enrolled => Self::Allowed,
            _ if enforcing => Self::Denied,
            _ => Self::WouldDeny,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::WouldDeny => "would-deny",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) time: Timestamp,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Reason,
    pub(crate) hook: Hook,
    #[serde(flatten)]
    pub(crate) path: RawPath,
    /// The device, if the host has not mounted it. The path then starts at that filesystem's root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) filesystem: Option<String>,
    pub(crate) pid: u32,
    pub(crate) uid: u32,
    /// The program that asked, in lossy UTF-8.
    pub(crate) exe: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) exe_hex: Option<String>,
    /// The command name of its parent.
    pub(crate) parent: String,
    pub(crate) parent_pid: u32,
    pub(crate) profile: String,
    /// How many refusals this event stands for.
    pub(crate) count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sha256: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unit: Option<String>,
    /// The container's name, or else its ID. On its own filesystem, `path` is as it sees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) container: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) container_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) image: Option<String>,
    /// As `namespace/name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pod: Option<String>,
}

/// One line, without the time.
impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            verdict,
            hook,
            path,
            reason,
            pid,
            uid,
            ..
        } = self;
        let exe = Escaped(self.exe.as_bytes());
        write!(
            out,
            "{verdict} {hook} of {path} ({reason}): pid {pid} uid {uid} exe {exe}"
        )?;
        if self.profile != Name::HOST {
            write!(out, " profile {}", self.profile)?;
        }
        for (label, value) in [
            ("container", &self.container),
            ("image", &self.image),
            ("pod", &self.pod),
            ("unit", &self.unit),
            ("filesystem", &self.filesystem),
            ("id", &self.id),
        ] {
            if let Some(value) = value {
                write!(out, " {label} {}", Escaped(value.as_bytes()))?;
            }
        }
        if self.count > 1 {
            write!(out, ", {} times", self.count)?;
        }
        Ok(())
    }
}
