//! What can be said of a host whose daemon does not answer.

use std::{fmt, io, path::Path};

use binauth_host::{boot, systemd};
use binauth_policy::paths;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Outage {
    /// The kernel has just refused code that nobody enrolled.
    pub(super) enforcing: bool,
    boot_held: bool,
    /// Why the daemon is down.
    pub(super) down: String,
}

impl Outage {
    pub(super) fn examine() -> io::Result<Self> {
        let down = if Path::new(paths::CONFIG_MAP).is_symlink() {
            Some("its pod has stopped, and `kubectl logs` says why".into())
        } else {
            systemd::why_down()
        };
        Ok(Self {
            enforcing: binauth_kernel::is_enforcing()?,
            boot_held: boot::is_held(),
            down: down.unwrap_or_else(|| "`journalctl -u binauthd` says why".into()),
        })
    }

    pub(super) fn enforcement(&self) -> String {
        if self.enforcing {
            "the kernel is still enforcing the last policy".into()
        } else if self.boot_held {
            format!("this host is NOT enforcing; {}", boot::HELD)
        } else {
            "this host is NOT enforcing".into()
        }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cause, enforcement) = (&self.down, self.enforcement());
        write!(
            out,
            "binauthd is not running: {cause}.\nMeanwhile {enforcement}."
        )
    }
}
