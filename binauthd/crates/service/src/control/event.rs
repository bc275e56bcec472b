//! A refusal or an allowed start, as it is stored and shown.

use std::fmt;

use binauth_common::event::Hook;
use binauth_kernel::watch::Finding;
use binauth_policy::{Digest, Name, RawPath, Reason, text::Escaped};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Allowed,
    Denied,
    WouldDeny,
    /// Nothing was asked or refused: the watch over the kernel found something.
    Detected,
}

impl Verdict {
    pub fn new(reason: Reason, enforcing: bool) -> Self {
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
            Self::Detected => "detected",
        })
    }
}

/// Where in a container a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ContainerLayer {
    Image,
    Writable,
    Volume,
}

impl fmt::Display for ContainerLayer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub time: Timestamp,
    pub verdict: Verdict,
    pub reason: Reason,
    pub hook: Hook,
    #[serde(flatten)]
    pub path: RawPath,
    /// The device, if the host has not mounted it. The path then starts at that filesystem's root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filesystem: Option<String>,
    pub pid: u32,
    pub uid: u32,
    /// The user who logged in, if anyone did. sudo does not change it.
    #[serde(default)]
    pub auid: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminal: Option<String>,
    /// For root only, and so never in the journal or the audit log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    /// The program that asked, in lossy UTF-8.
    pub exe: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exe_hex: Option<String>,
    /// The command name of its parent.
    pub parent: String,
    pub parent_pid: u32,
    pub profile: String,
    /// How many refusals this event stands for.
    pub count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The container's name, or else its ID. On its own filesystem, `path` is as it sees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_id: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layer: Option<ContainerLayer>,
    /// What is wrong with the container as a whole, in a sentence or two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// As `namespace/name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// What the watch over the kernel found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Box<Finding>>,
}

/// One line, without the time and the arguments.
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
        if let Some(finding) = &self.finding {
            return write!(out, "{verdict} {finding} ({reason})");
        }
        let exe = Escaped(self.exe.as_bytes());
        write!(
            out,
            "{verdict} {hook} of {path} ({reason}): pid {pid} uid {uid} exe {exe}"
        )?;
        if let Some(auid) = self.auid {
            write!(out, " auid {auid}")?;
        }
        if self.profile != Name::HOST {
            write!(out, " profile {}", self.profile)?;
        }
        for (label, value) in [
            ("terminal", &self.terminal),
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
        if let Some(layer) = self.layer {
            write!(out, " layer {layer}")?;
        }
        if self.count > 1 {
            write!(out, ", {} times", self.count)?;
        }
        if let Some(advice) = &self.advice {
            write!(out, ". {}", Escaped(advice.as_bytes()))?;
        }
        Ok(())
    }
}
