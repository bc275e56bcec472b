//! What the CLI and the daemon say to each other. Not a public interface, but during an upgrade
//! a new CLI may meet the previous daemon, so add to it rather than change it.

use binauth_policy::{
    Delta, Digest, Edit, Item, Mode, Name, Privileges, Protections, RawPath, Reason, Record,
};
use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};

use super::{EventFilter, Verdict};
use crate::history::{Affected, Entry, Initiator};

const MAX_COMMENT_LEN: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// Yields a [`Status`].
    Status,
    /// The same, after a search for modified files, which it names.
    ThoroughStatus,
    /// Yields an [`Explanation`].
    Explain(OpenFile),
    /// Yields events; for anyone but root, only their own.
    Events {
        #[serde(flatten)]
        filter: EventFilter,
        follow: bool,
    },
    /// Yields the lines of the history, and is declined at their end if it is broken.
    History(HistoryQuery),
    /// Yields when each enrolled file that has been used was last.
    LastUses {
        /// Looks at all processes first, and not just once a day.
        is_thorough: bool,
    },
    /// Yields each [`ImageInUse`].
    ImagesInUse,
    /// Yields the paths of the programs that a service has run.
    ProgramsOf {
        unit: String,
    },
    /// Asks to have a file allowed that the caller has open. Yields the [`AccessRequest`].
    RequestAccess {
        descriptor: i32,
        comment: String,
    },
    /// Yields the open ones.
    AccessRequests,
    CloseRequests(Vec<AccessRequest>),
    /// Yields the [`Identity`] of a pidfd that the caller holds, or of the peer of its socket.
    Identify {
        descriptor: i32,
    },
    /// Yields the parts of a report on the measurement list.
    Attest {
        nonce: Option<crate::attest::Nonce>,
    },
    /// Yields the list's entry for a file that the caller has open.
    Measure {
        descriptor: i32,
    },
    /// Yields the records at or below these paths.
    Records {
        under: Vec<RawPath>,
    },
    /// Yields the policy's items, or all but its records.
    Items {
        records: bool,
        /// Only the records of the paths that have one from any of these sources.
        #[serde(default)]
        beside: Option<Vec<String>>,
    },
    /// Yields the paths of the files that administration needs and the policy refuses.
    RefusedEssentials,
    /// Puts the hooks through the verifier, and yields the status of each optional group.
    Verify,
    /// Checks the running kernel, and yields a [`binauth_kernel::watch::Report`].
    CheckKernel,
    /// Is followed by `count` edits. This and the rest yield a [`Summary`], and then again with
    /// further files.
    Change {
        count: usize,
        /// The edits were worked out from the policy with this serial, and fit no other.
        #[serde(default)]
        base_serial: Option<u64>,
        options: Options,
    },
    /// Is followed by `count` items, and then by that many lines of the history.
    Restore {
        count: usize,
        history: usize,
        options: Options,
    },
    Mode {
        mode: Mode,
        seconds: Option<u32>,
        options: Options,
    },
    /// Is followed by `count` pieces of a bundle file, in base64.
    Bundle {
        count: usize,
        options: Options,
    },
    RemoveBundle(Options),
    Undo {
        serial: Option<u64>,
        options: Options,
    },
    Rekey(Options),
    RekeyWithoutTpm(Options),
    Reload(Options),
    Unseal {
        #[serde(with = "hex")]
        signature: Vec<u8>,
        options: Options,
    },
    Seal(Options),
    /// Yields the text whose signature lifts the seal for this long.
    Challenge {
        seconds: u32,
    },
    /// Puts the caller under this profile, and yields nothing.
    Join(Name),
    /// Makes the caller's descendants an installer, until the caller ends. Yields nothing.
    BeginInstall {
        /// Descriptors of files that they may run as if they had written them.
        scripts: Vec<i32>,
        options: Options,
    },
    /// Yields each [`Effect`] that they have had.
    Installed,
    EndInstall,
}

impl Request {
    pub(crate) fn is_open_to_all(&self) -> bool {
        matches!(
            self,
            Self::Status
                | Self::Explain(_)
                | Self::Events { .. }
                | Self::Identify { .. }
                | Self::Measure { .. }
                | Self::RequestAccess { .. }
                | Self::Join(_)
        )
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct Options {
    /// Say what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Go ahead even if that could lock the administrator out
    #[arg(long)]
    pub force: bool,
    /// Say why, for the history
    #[arg(long, value_name = "TEXT", value_parser = comment, allow_hyphen_values = true)]
    pub comment: Option<String>,
    /// Has the summary name every file, and not just the first.
    #[arg(from_global)]
    pub json: bool,
    #[arg(skip)]
    pub by: Initiator,
}

impl Options {
    pub fn by(by: Initiator) -> Self {
        Self {
            by,
            ..Self::default()
        }
    }
}

pub fn comment(text: &str) -> Result<String, String> {
    if text.trim().is_empty() || text.len() > MAX_COMMENT_LEN {
        return Err(format!(
            "a comment has some text, and at most {MAX_COMMENT_LEN} bytes"
        ));
    }
    Ok(text.into())
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct HistoryQuery {
    /// Only the changes to records at or below these paths, and only those steps.
    pub paths: Vec<RawPath>,
    /// Likewise, to this content.
    pub digest: Option<Digest>,
    pub serial: Option<u64>,
    pub since: Option<Timestamp>,
    /// The login user, or else the user.
    pub user: Option<u32>,
    pub by: Option<Initiator>,
    /// For each change.
    pub max_steps: Option<usize>,
}

/// The day on which the file at a path, or else this content anywhere, was last used.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LastUse {
    /// Nothing is known of earlier days.
    KnownSince(Date),
    Path(RawPath, Date),
    Content(Digest, Date),
    /// The last start of a container of the image with this ID.
    Image(Digest, Timestamp),
}

/// The overlay of a container that has been started, and its image's ID.
#[derive(Debug, Serialize, Deserialize)]
pub struct ImageInUse {
    pub device: u32,
    pub id: Digest,
}

/// Something that an installer did, as far as it concerns the policy.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// Code that it left in place. The record has no origin yet.
    Wrote(Record),
    /// The same, where this record has that path and content already.
    Rewrote(Record),
    /// Withdraws or retires the record of a file that it replaced or removed.
    Edit(Edit),
    /// Code that it touched and that must not be enrolled, and the reason.
    LeftOut(RawPath, String),
    /// It wrote more files than the hooks can follow.
    Overflow,
}

/// A user's request to have a file allowed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccessRequest {
    pub time: Timestamp,
    pub uid: u32,
    #[serde(flatten)]
    pub path: RawPath,
    pub sha256: Digest,
    pub size: u64,
    pub comment: String,
}

/// A file that the caller has open and has read. The daemon finds out for itself where it is.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenFile {
    pub descriptor: i32,
    pub sha256: Digest,
    pub size: u64,
    pub privileges: Privileges,
    /// A user and their groups. By default the caller's, as is the profile.
    #[serde(default)]
    pub user: Option<(u32, Vec<u32>)>,
    #[serde(default)]
    pub profile: Option<Name>,
    #[serde(default)]
    pub is_library: bool,
    #[serde(default)]
    pub wants_history: bool,
    /// A process of the container that has the file, to ask for in place of the caller.
    #[serde(default)]
    pub container: Option<i32>,
}

/// A request was understood and turned down.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Declined(pub String);

impl Declined {
    pub(crate) fn from_error(error: impl std::error::Error) -> Self {
        Self(error.to_string())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    /// As the process sees it.
    #[serde(flatten)]
    pub path: RawPath,
    pub sha256: Digest,
    /// The software ID, if that content is enrolled.
    pub id: Option<String>,
}

/// One line of an answer: any number of items, then an end or a failure.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply<T> {
    Item(T),
    End,
    /// Understood and turned down.
    Declined(String),
    /// The policy is no longer at the change's base serial.
    Outdated,
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub verdict: Verdict,
    pub reason: Reason,
    pub record: Option<Record>,
    #[serde(default = "Name::host")]
    pub profile: Name,
    /// Another profile, under which it would run.
    #[serde(default)]
    pub allowed_under: Option<Name>,
    #[serde(default)]
    pub setting: Setting,
    /// The change that made the record. For root only.
    #[serde(default)]
    pub change: Option<Entry>,
    /// Why the container's image is refused, as a sentence.
    #[serde(default)]
    pub advice: Option<String>,
}

/// Where a file lies, as far as that changes its verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Setting {
    #[default]
    Host,
    Workspace,
    /// A container's lower layers.
    Image,
    WritableLayer,
    /// There, in place of an image's file of the same size.
    CopiedUp,
    /// Elsewhere in a container.
    Volume,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub changed: bool,
    pub dry_run: bool,
    /// Records and bans.
    pub added: usize,
    pub removed: usize,
    /// The bans among them.
    pub banned: usize,
    pub unbanned: usize,
    pub serial: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<u64>,
    pub files: Vec<Affected>,
}

impl Summary {
    /// How many files a summary for people names.
    pub const BRIEF: usize = 10;

    /// Only the counts.
    pub(crate) fn of(entry: &Entry, delta: &Delta) -> Self {
        let is_ban = |item: &&Item| matches!(item, Item::Ban(_));
        Self {
            added: entry.added,
            removed: entry.removed,
            banned: delta.added.iter().filter(is_ban).count(),
            unbanned: delta.removed.iter().filter(is_ban).count(),
            undoes: entry.undoes,
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// `audit`, `enforce`, or `off` under `binauth=off`.
    pub mode: String,
    /// The canary has just been refused.
    pub enforcing: bool,
    /// The hooks have just seen the canary.
    pub hooks_live: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverts_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverts_to: Option<Mode>,
    /// The value of `binauth=` on the kernel command line, which overrides the stored mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot_switch: Option<String>,
    /// Only the network and logins have been started, as the hooks cannot be attached.
    #[serde(default)]
    pub boot_held: bool,
    /// The store cannot be used, and the installed packages stand in for its policy.
    #[serde(default)]
    pub fallback: bool,
    pub serial: u64,
    pub records: usize,
    /// How many of them have a deadline.
    #[serde(default)]
    pub temporary: usize,
    /// The earliest of those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temporary_until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bundle: Option<binauth_trust::bundle::BundleStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub poll: Option<binauth_trust::bundle::PollStatus>,
    /// When the last certificate that is trusted for bundles expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signers_expire: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurements: Option<crate::attest::ListStatus>,
    /// Absent while the watch is off, and before its first check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel_watch: Option<WatchStatus>,
    /// How much the watch has found in this boot.
    #[serde(default)]
    pub kernel_findings: usize,
    /// The kernel takes no more modules, kexec images or tracing programs.
    #[serde(default)]
    pub kernel_locked: bool,
    pub cache: CacheStatus,
    /// The host key is sealed to the TPM.
    #[serde(default)]
    pub tpm_key: bool,
    #[serde(default)]
    pub profiles: Vec<ProfileStatus>,
    /// Changes need a signature now.
    #[serde(default)]
    pub sealed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsealed_until: Option<Timestamp>,
    /// The optional groups of hooks that the settings and the kernel call for.
    #[serde(default)]
    pub hook_groups: Vec<binauth_kernel::GroupStatus>,
    /// What this kernel cannot do of all that the configuration asks.
    #[serde(default)]
    pub limits: Vec<String>,
    pub warnings: Vec<String>,
    pub version: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchStatus {
    pub checked: Timestamp,
    /// What that check did not cover in full.
    pub not_watched: Vec<binauth_kernel::watch::Area>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CacheStatus {
    pub hits: u64,
    pub misses: u64,
    pub entries: u64,
    pub capacity: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProfileStatus {
    pub name: Name,
    pub mode: Mode,
    #[serde(flatten)]
    pub protections: Protections,
}
