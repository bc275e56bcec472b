//! The unified cgroup tree.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use binauth_policy::{Mounts, Profile, Profiles};

use crate::{containers, processes};

pub struct Cgroups(PathBuf);

impl Cgroups {
    pub fn find(mounts: &Mounts) -> io::Result<Self> {
        let points = mounts
            .iter()
            .filter(|mount| mount.kind == "cgroup2")
            .map(|mount| &mount.point);
        let point = points
            .filter(|point| point.starts_with("/sys/fs/cgroup"))
            .min();
        point
            .cloned()
            .map(Self)
            .ok_or_else(|| io::Error::other("profiles need cgroup v2, and this host has only v1"))
    }

    pub fn directory(&self, cgroup: &str) -> PathBuf {
        self.0.join(cgroup.trim_start_matches('/'))
    }

    /// The profile that the hooks give a process.
    pub fn profile_of_process<'a>(
        &self,
        pid: i32,
        profiles: &'a Profiles,
    ) -> io::Result<&'a Profile> {
        let of_cgroup = self.profile_of(&processes::cgroup(pid)?, profiles);
        let (uid, groups) = processes::identity(pid)?;
        let is_in_session = processes::login(pid).0 == Some(uid);
        if of_cgroup != profiles.host() {
            return Ok(of_cgroup);
        }
        let of_login = if is_in_session {
            profiles.of_login(uid, &groups)
        } else {
            of_cgroup
        };
        let is_rootless =
            |_: &_| of_login.settings.roles.is_empty() && containers::is_rootless(pid);
        Ok(profiles.rootless().filter(is_rootless).unwrap_or(of_login))
    }

    pub fn profile_of<'a>(&self, cgroup: &str, profiles: &'a Profiles) -> &'a Profile {
        let is = |path: &Path, test: fn(&fs::Metadata) -> bool| {
            fs::metadata(path).is_ok_and(|it| test(&it))
        };
        profiles.of_cgroup(cgroup, |level| {
            let directory = self.directory(level);
            is(&directory, |own| own.uid() == 0)
                || is(&directory.join(".."), crate::files::only_root_writes)
        })
    }
}
