//! Tells systemd, the boot, later daemons and those who log in how this daemon has started.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
};

use binauth_host::files;
use binauth_policy::{paths, text::printable};
use sd_notify::NotifyState;
use tracing::warn;

use crate::enforcer::State;

pub(super) fn tell_systemd(state: NotifyState<'_>) {
    // Fails only if systemd is not listening, and then there is nobody to tell.
    let _ = sd_notify::notify(&[state]);
}

pub(super) fn announce_start(state: &State) {
    let is_fallback = state.storage.fallback.is_some();
    let notice = is_fallback.then(|| state.storage.warnings.join("\n"));
    let mut results = vec![
        set_flag(paths::FALLBACK, is_fallback),
        set_login_notice(notice),
    ];
    if !state.lacks_hooks() {
        results.push(set_flag(paths::BOOT_CLEARED, true));
        results.push(files::remove(paths::BOOT_NOTICE.as_ref()));
    }
    for error in results.into_iter().filter_map(Result::err) {
        warn!("cannot write under /run: {error}");
    }
}

pub(super) fn set_flag(path: &str, is_set: bool) -> io::Result<()> {
    if is_set {
        File::create(path).map(drop)
    } else {
        files::remove(path.as_ref())
    }
}

fn set_login_notice(notice: Option<String>) -> io::Result<()> {
    let path = paths::DAEMON_NOTICE;
    let Some(notice) = notice else {
        return files::remove(path.as_ref());
    };
    fs::write(path, format!("\nbinauth: {}.\n", printable(&notice)))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o644))
}
