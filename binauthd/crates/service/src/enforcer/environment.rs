//! What the enforcer needs to know of the world. It arrives as values, so that tests can set it.

use std::{io, path::Path};

use binauth_host::{
    boot::{self, BootSwitch},
    clock::boot_time,
    node,
};
use binauth_policy::paths;
use jiff::{SignedDuration, Timestamp};

/// What stays the same for as long as the daemon runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Environment {
    pub(crate) boot_id: String,
    pub(crate) switch: Option<BootSwitch>,
    /// `/proc/cmdline` is the kernel's, and not a file that root has mounted there.
    pub(crate) is_command_line_genuine: bool,
    /// A daemon already ran in this boot with the stored policy, and its hooks are still pinned.
    pub(crate) is_restart: bool,
    /// This program is at the one path that the seal exempts.
    pub(crate) is_at_packaged_path: bool,
    /// The daemon's cgroup, if it runs in a Kubernetes pod.
    pub(crate) pod_cgroup: Option<String>,
}

impl Environment {
    pub(crate) fn read() -> io::Result<Self> {
        let own_path = std::env::current_exe().unwrap_or_default();
        Ok(Self {
            boot_id: boot::id()?,
            switch: boot::switch(),
            is_command_line_genuine: boot::command_line_is_genuine(),
            is_restart: binauth_kernel::are_hooks_pinned()
                && Path::new(paths::STARTED).exists()
                && !Path::new(paths::FALLBACK).exists(),
            // After an upgrade the path ends in " (deleted)".
            is_at_packaged_path: own_path.to_string_lossy().starts_with(paths::DAEMON),
            pod_cgroup: node::own_cgroup(),
        })
    }
}

/// One instant, on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub(crate) wall: Timestamp,
    /// Nanoseconds since boot. The hooks go by this clock, which nobody can set.
    pub(crate) boot: u64,
}

impl Now {
    pub(crate) fn read() -> Self {
        Self {
            wall: Timestamp::now(),
            boot: boot_time(),
        }
    }

    /// Puts `time` on the boot clock. A time in the past becomes now.
    pub(crate) fn boot_time_of(self, time: Timestamp) -> u64 {
        let left = time
            .duration_since(self.wall)
            .as_nanos()
            .clamp(0, u64::MAX.into());
        self.boot.saturating_add(left as u64)
    }

    /// Puts a boot time on the wall clock, unless it is in the past.
    pub(crate) fn wall_time_of(self, boot_time: u64) -> Option<Timestamp> {
        let left = boot_time.checked_sub(self.boot)?.try_into().ok()?;
        self.wall.checked_add(SignedDuration::from_nanos(left)).ok()
    }
}
