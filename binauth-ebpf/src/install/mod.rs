//! Installers: which processes they are, which files they wrote, and who may run those.

pub mod authorship;
mod installer;
mod trace;

use binauth_common::{
    install::{UPDATERS, word},
    profile::{Features, Profile},
};

use self::installer::{descends_from, get, is_started_by};
pub use self::installer::{is_any_at_work, note_call_to_systemd, note_start};
use crate::{
    kernel::{Inode, Untyped, verified_once},
    policy,
};

/// Whether an installer wrote all of the file, and the caller may run what that installer writes.
#[inline(always)]
pub fn may_run(inode: Untyped<Inode>, profile: Profile) -> bool {
    is_any_at_work() && !policy::is_sealed() && may_run_written(inode, profile.0) != 0
}

verified_once! {
    fn may_run_written(inode: Untyped<Inode>, profile: u32) -> u32 {
        let Some(written) = authorship::undisturbed(inode).filter(|it| it.inherited().get() == 0) else { return 0 };
        let (installer, profile) = (written.installer().get(), Profile(profile));
        if installer != UPDATERS {
            return (descends_from(installer) || is_started_by(installer)).into();
        }
        let is_settled = written.time().get().max(get(word::MOVED)) <= get(word::SETTLED);
        // The file has no role yet.
        let needs_no_role = profile.has(Features::INSTALLS) || !profile.has(Features::ROLES);
        (!is_settled && (needs_no_role || is_started_by(UPDATERS))).into()
    }
}
