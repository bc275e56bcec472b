//! What the CLI and the daemon say to each other. Not a public interface, but during an upgrade
//! a new CLI may meet the previous daemon, so add to it rather than change it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::policy::{Digest, Doors, Mode, Name, Privileges, RawPath, Reason, Record};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Request {
    /// Yields a [`Status`].
    Status,
    /// Yields an [`Explanation`].
    Explain(OpenFile),
    /// Yields events; for anyone but root, only their own.
    Events {
        since: Option<Timestamp>,
        follow: bool,
    },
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
    },
    /// Yields the paths of the files that administration needs and the policy refuses.
    RefusedEssentials,
    /// Puts the hooks through the verifier, and yields the status of each optional group.
    Verify,
    /// Is followed by `count` edits. This and the rest yield a [`Summary`].
    Change {
        count: usize,
        options: Options,
    },
    /// Is followed by `count` items.
    Restore {
        count: usize,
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
    Undo(Options),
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
                | Self::Join(_)
        )
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, clap::Args)]
pub(crate) struct Options {
    /// Say what would change, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Go ahead even if that could lock the administrator out
    #[arg(long)]
    pub(crate) force: bool,
}

/// A file that the caller has open and has read. The daemon finds out for itself where it is.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OpenFile {
    pub(crate) descriptor: i32,
    pub(crate) sha256: Digest,
    pub(crate) size: u64,
    pub(crate) privileges: Privileges,
    /// A user and their groups. By default the caller's, as is the profile.
    #[serde(default)]
    pub(crate) user: Option<(u32, Vec<u32>)>,
    #[serde(default)]
    pub(crate) profile: Option<Name>,
    #[serde(default)]
    pub(crate) is_library: bool,
}

/// A request was understood and turned down.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Declined(pub(crate) String);

impl Declined {
    pub(crate) fn from_error(error: impl std::error::Error) -> Self {
        Self(error.to_string())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) pid: i32,
    /// As the process sees it.
    #[serde(flatten)]
    pub(crate) path: RawPath,
    pub(crate) sha256: Digest,
    /// The software ID, if that content is enrolled.
    pub(crate) id: Option<String>,
}

/// One line of an answer: any number of items, then an end or a failure.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reply<T> {
    Item(T),
    End,
    /// Understood and turned down.
    Declined(String),
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Explanation {
    pub(crate) verdict: Verdict,
    pub(crate) reason: Reason,
    pub(crate) record: Option<Record>,
    #[serde(default = "Name::host")]
    pub(crate) profile: Name,
    #[serde(default)]
    pub(crate) setting: Setting,
}

/// Where a file lies, as far as that changes its verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Setting {
    #[default]
    Host,
    Workspace,
    /// A container's lower layers.
    Image,
    WritableLayer,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) changed: bool,
    pub(crate) dry_run: bool,
    /// Records and bans.
    pub(crate) added: usize,
    pub(crate) removed: usize,
    pub(crate) serial: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    /// `audit`, `enforce`, or `off` under `binauth=off`.
    pub(crate) mode: String,
    /// The canary has just been refused.
    pub(crate) enforcing: bool,
    /// The hooks have just seen the canary.
    pub(crate) hooks_live: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reverts_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reverts_to: Option<Mode>,
    /// The value of `binauth=` on the kernel command line, which overrides the stored mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) boot_switch: Option<String>,
    /// Only the network and logins have been started, as the hooks cannot be attached.
    #[serde(default)]
    pub(crate) boot_held: bool,
    /// The store cannot be used, and the installed packages stand in for its policy.
    #[serde(default)]
    pub(crate) fallback: bool,
    pub(crate) serial: u64,
    pub(crate) records: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) bundle: Option<crate::bundle::BundleStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) poll: Option<crate::bundle::PollStatus>,
    /// When the last certificate that is trusted for bundles expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) signers_expire: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) measurements: Option<crate::attest::ListStatus>,
    pub(crate) cache: CacheStatus,
    /// The host key is sealed to the TPM.
    #[serde(default)]
    pub(crate) tpm_key: bool,
    #[serde(default)]
    pub(crate) profiles: Vec<ProfileStatus>,
    /// Changes need a signature now.
    #[serde(default)]
    pub(crate) sealed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unsealed_until: Option<Timestamp>,
    /// The optional groups of hooks that the settings and the kernel call for.
    #[serde(default)]
    pub(crate) hook_groups: Vec<crate::kernel::GroupStatus>,
    /// What this kernel cannot do of all that the configuration asks.
    #[serde(default)]
    pub(crate) limits: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) version: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CacheStatus {
    pub(crate) hits: u64,
    pub(crate) misses: u64,
    pub(crate) entries: u64,
    pub(crate) capacity: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ProfileStatus {
    pub(crate) name: Name,
    pub(crate) mode: Mode,
    #[serde(flatten)]
    pub(crate) doors: Doors,
}
