//! This boot: the kernel's command line, and whether binauth holds it.

use std::{fmt, fs, io, path::Path};

use binauth_policy::paths;

/// `binauth=` on the kernel command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootSwitch {
    Audit,
    Off,
}

impl fmt::Display for BootSwitch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Audit => "audit",
            Self::Off => "off",
        })
    }
}

pub fn switch() -> Option<BootSwitch> {
    match boot_parameter("binauth")?.as_str() {
        "audit" => Some(BootSwitch::Audit),
        "off" => Some(BootSwitch::Off),
        other => {
            tracing::warn!(
                "ignoring binauth={} on the kernel command line; it takes audit or off",
                other.escape_debug()
            );
            None
        }
    }
}

pub const HELD: &str = "the boot is held, so that no service runs unenforced. It goes on \
    once the cause is mended, or after `binauth mode audit`";

pub fn is_held() -> bool {
    Path::new(paths::HELD).exists()
}

/// Differs from one boot to the next.
pub fn id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?
        .trim()
        .into())
}

/// The value of `name=` on the kernel command line.
pub fn boot_parameter(name: &str) -> Option<String> {
    parameter(
        &String::from_utf8_lossy(&fs::read("/proc/cmdline").ok()?),
        name,
    )
}

/// Whether /proc/cmdline is the kernel's, and not a file that was mounted there.
pub fn command_line_is_genuine() -> bool {
    use rustix::fs::{AtFlags, CWD, PROC_SUPER_MAGIC, StatxFlags, statfs, statx};
    const ROOT_INODE: u64 = 1;
    let look = |path| {
        statx(
            CWD,
            path,
            AtFlags::SYMLINK_NOFOLLOW,
            StatxFlags::INO | StatxFlags::MNT_ID,
        )
    };
    let (Ok(root), Ok(file)) = (look("/proc"), look("/proc/cmdline")) else {
        return false;
    };
    statfs("/proc").is_ok_and(|filesystem| filesystem.f_type == PROC_SUPER_MAGIC)
        && root.stx_ino == ROOT_INODE
        && root.stx_mnt_id == file.stx_mnt_id
}

fn parameter(command_line: &str, name: &str) -> Option<String> {
    let settings = command_line
        .split_whitespace()
        .map(|word| word.replace('"', "").to_lowercase());
    settings
        .rev()
        .find_map(|setting| Some(setting.strip_prefix(name)?.strip_prefix('=')?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_setting_wins_however_it_is_typed() {
        let line = "ro binauth=audit xbinauth=1 binauthd=2 binauth=\"OFF\" quiet\n";
        assert_eq!(parameter(line, "binauth").as_deref(), Some("off"));
        assert_eq!(parameter(line, "ima_hash"), None);
    }
}
