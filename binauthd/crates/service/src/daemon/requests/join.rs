//! `binauth run`: moves the caller into a cgroup that has the profile. It is a child of the caller's
//! own, so resource limits still apply, and it ends with the session or unit.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
};

use anyhow::{Context, ensure};
use binauth_host::{accounts, cgroups::Cgroups, processes};
use binauth_policy::{CgroupPattern, Name, Profile};
use tracing::info;

use super::caller::Caller;
use crate::{control::protocol::Declined, daemon::context::Daemon};

pub(super) fn join(daemon: &Daemon, caller: Caller, name: &Name) -> anyhow::Result<()> {
    let state = daemon.enforcer.state();
    let (profiles, cgroups) = (
        &state.filesystems.profiles,
        Cgroups::find(&state.filesystems.mounts)?,
    );
    let wanted = profiles.named(name).map_err(Declined::from_error)?;
    let cgroup = processes::cgroup(caller.pid)?;
    let present = cgroups.profile_of_process(caller.pid, profiles)?;
    if present == wanted {
        return Ok(());
    }
    let may_leave = present == profiles.host() || caller.is_root() && !present.settings.containers;
    if !may_leave || wanted == profiles.host() {
        return Err(Declined(format!(
            "a process under the profile {} cannot change to {name}",
            present.name
        ))
        .into());
    }
    if !(caller.is_root() || is_named(caller, wanted)?) {
        return Err(Declined(format!(
            "the profile {name} names neither you nor any of your groups"
        ))
        .into());
    }
    let directory = cgroups
        .directory(&cgroup)
        .join(CgroupPattern::for_run(name).as_str());
    let enter = || {
        match fs::create_dir(&directory) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => made.and_then(|()| {
                fs::set_permissions(&directory, fs::Permissions::from_mode(0o755))
            })?,
        }
        ensure!(
            fs::metadata(&directory)?.uid() == 0,
            "it does not belong to root"
        );
        Ok(fs::write(
            directory.join("cgroup.procs"),
            caller.pid.to_string(),
        )?)
    };
    enter().with_context(|| format!("cannot use the cgroup {}", directory.display()))?;
    if daemon.may_log_for_a_user() {
        info!(
            "pid {} uid {} runs under the profile {name}",
            caller.pid, caller.uid
        );
    }
    Ok(())
}

fn is_named(caller: Caller, profile: &Profile) -> anyhow::Result<bool> {
    let (uid, groups) = processes::identity(caller.pid)?;
    ensure!(uid == caller.uid, "the process that asked has gone");
    let settings = &profile.settings;
    Ok(settings
        .users
        .iter()
        .any(|user| accounts::user(user).is_ok_and(|named| named == uid))
        || settings
            .groups
            .iter()
            .any(|group| accounts::group(group).is_ok_and(|gid| groups.contains(&gid))))
}
