//! Why the enforcer turns a change down.

use std::fmt;

use binauth_policy::{RawPath, Reason, text::counted};

/// More files than anyone reads.
const MAX_NAMED: usize = 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the policy changed in the meantime")]
    Outdated,
    #[error("nothing was changed: the fallback policy is in force, because {0}")]
    Fallback(String),
    #[error(
        "this host is sealed, so nothing was changed. Apply a signed bundle, or see `binauth unseal --help`"
    )]
    Sealed,
    #[error("nothing was changed: history.require_comment is set, so say why with --comment TEXT")]
    NeedsComment,
    #[error("the seal stays: {0}")]
    SealStays(String),
    #[error("this host is not sealed")]
    NoSealToLift,
    #[error("set `sealed = true` under [profile.host] and reload to seal this host")]
    NoSealToRestore,
    #[error("`sealed = true` needs {0}")]
    SealNeeds(&'static str),
    #[error("binauth's own pod could not load its hooks; set `bpf = \"open\"` in its profile")]
    PodCannotLoadHooks,
    #[error("{0}")]
    BundleProfiles(String),
    #[error("{0}")]
    LockOut(LockOut),
}

/// The files that administration needs and that would be refused.
#[derive(Debug)]
pub(crate) struct LockOut(pub(super) Vec<(RawPath, Reason)>);

impl fmt::Display for LockOut {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = counted(self.0.len(), "file");
        writeln!(
            out,
            "declined, as this could lock you out: {files} needed to administer this host would be refused"
        )?;
        for (path, reason) in self.0.iter().take(MAX_NAMED) {
            writeln!(out, "  {path} ({reason})")?;
        }
        if self.0.len() > MAX_NAMED {
            writeln!(out, "  and {} more", self.0.len() - MAX_NAMED)?;
        }
        write!(
            out,
            "Nothing was changed. Enrol what is missing, or repeat the command with --force."
        )
    }
}
