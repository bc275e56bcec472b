//! What a check covered, what it could not, and what it found.

use std::fmt;

use binauth_policy::text::Escaped;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Area {
    KernelCode,
    ModuleCode,
    ReadOnlyData,
    SystemCallTable,
    InterruptTable,
    SystemCallEntry,
    WriteProtection,
    SmepSmap,
    SecurityHooks,
    Modules,
    EarlyModules,
    Tasks,
    Credentials,
}

impl Area {
    pub const ALL: [Self; 13] = [
        Self::KernelCode,
        Self::ModuleCode,
        Self::ReadOnlyData,
        Self::SystemCallTable,
        Self::InterruptTable,
        Self::SystemCallEntry,
        Self::WriteProtection,
        Self::SmepSmap,
        Self::SecurityHooks,
        Self::Modules,
        Self::EarlyModules,
        Self::Tasks,
        Self::Credentials,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Code,
    PatchSite,
    ReadOnlyData,
    SystemCallTable,
    InterruptTable,
    SystemCallEntry,
    WriteProtection,
    SecurityHook,
    HiddenModule,
    UnenrolledModule,
    HiddenTask,
    Credentials,
}

impl fmt::Display for Area {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// For a module, a task or a register, its name.
    pub symbol: String,
    /// In bytes from the symbol.
    pub offset: u64,
    /// The module that the symbol is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// In hexadecimal. It is for root only, so no other field and no text holds an address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    pub detail: String,
    /// The last module that was loaded before this was found.
    pub suspect: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspect_loaded: Option<Timestamp>,
    pub found: Timestamp,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.kind, Escaped(self.symbol.as_bytes()))?;
        if self.offset != 0 {
            write!(out, "+{:#x}", self.offset)?;
        }
        if let Some(module) = &self.module {
            write!(out, " in {}", Escaped(module.as_bytes()))?;
        }
        if let Some(pid) = self.pid {
            write!(out, " (pid {pid})")?;
        }
        write!(out, " {}", self.detail)?;
        match &self.suspect {
            Some(name) => write!(out, "; last module loaded: {}", Escaped(name.as_bytes())),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub what: Area,
    /// How much kernel memory was compared or read for it.
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotWatched {
    pub what: Area,
    pub why: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub watched: Vec<Watched>,
    /// An area that is in both was covered in part.
    pub not_watched: Vec<NotWatched>,
    /// All of this boot, whether or not they are still there.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Of a check that could not run.
    pub fn blind(why: &str, findings: Vec<Finding>) -> Self {
        let not_watched = Area::ALL.map(|what| NotWatched {
            what,
            why: why.into(),
        });
        Self {
            watched: Vec::new(),
            not_watched: not_watched.into(),
            findings,
        }
    }
}

/// Something wrong that one pass saw. It is a finding once further passes have seen the same.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Suspicion {
    pub(super) kind: Kind,
    pub(super) address: u64,
    pub(super) subject: Subject,
    pub(super) detail: &'static str,
    /// What was there. Races in two passes seldom leave the same.
    pub(super) evidence: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Subject {
    /// Whatever symbol is at the address.
    Symbol,
    Module(String),
    Register(&'static str),
    Task(String, u32),
}

impl Suspicion {
    pub(super) fn at(kind: Kind, address: u64, detail: &'static str, evidence: u64) -> Self {
        Self {
            kind,
            address,
            subject: Subject::Symbol,
            detail,
            evidence,
        }
    }
}

/// Why something could not be checked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Blind {
    #[error("the kernel has no {0}")]
    Lacks(String),
    #[error("kernel memory could not be read")]
    Unreadable,
    #[error("the kernel kept changing it during the check")]
    Busy,
    #[error("{0}")]
    Because(String),
}

impl Blind {
    pub(super) fn because(why: impl fmt::Display) -> Self {
        Self::Because(why.to_string())
    }

    /// Memory is unreadable when it was freed a moment ago.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self, Self::Unreadable | Self::Busy)
    }
}

pub(super) type Seen<T> = Result<T, Blind>;

/// How many bytes were looked at, and what seemed wrong with them.
pub(super) type Examined = (u64, Vec<Suspicion>);
