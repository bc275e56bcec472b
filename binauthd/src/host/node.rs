//! What a Kubernetes node that runs binauthd in a pod needs in order to fetch the next bundle.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{file, processes};
use crate::{
    paths,
    policy::{Device, Facts, FilePlace},
};

const PROGRAMS: [&str; 6] = [
    "kubelet",
    "containerd",
    "containerd-shim-runc-v2",
    "crio",
    "runc",
    "crun",
];
const DIRECTORIES: [&str; 5] = [
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/opt/bin",
];

/// Whether `binauth node` is running on this host.
pub(crate) fn has_pod() -> bool {
    fs::metadata(paths::CONFIG_MAP).is_ok()
}

/// Where the kubelet and the runtime may be.
pub(super) fn programs() -> impl Iterator<Item = PathBuf> {
    (DIRECTORIES.iter().filter(|_| has_pod()))
        .flat_map(|directory| PROGRAMS.map(|name| Path::new(directory).join(name)))
}

/// The images' programs that run in the daemon's pod, the sandbox's included, with their cgroups.
pub(crate) fn own_pod() -> Vec<(String, Facts)> {
    let own = processes::cgroup(std::process::id() as i32).unwrap_or_default();
    let Some(pod) = Path::new(&own).parent().filter(|_| has_pod()) else {
        return Vec::new();
    };
    let mut found = Vec::from_iter(processes::pids().filter_map(|pid| {
        let cgroup = processes::cgroup(pid).ok()?;
        Path::new(&cgroup).starts_with(pod).then_some(())?;
        Some((cgroup, image_program(pid)?))
    }));
    found.sort_by_key(|(_, facts)| facts.sha256);
    found.dedup_by_key(|(_, facts)| facts.sha256);
    found
}

/// Nothing for the runtime itself, which passes through the pod to start a process.
fn image_program(pid: i32) -> Option<Facts> {
    let link = PathBuf::from(format!("/proc/{pid}/exe"));
    let program = file::open_regular(&link).ok()?;
    let path = fs::read_link(&link).ok()?;
    let inside = Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").ok()?);
    let (about, there) = (program.metadata().ok()?, fs::metadata(inside).ok()?);
    let is_on_overlay = rustix::fs::fstatfs(&program).ok()?.f_type == libc::OVERLAYFS_SUPER_MAGIC;
    (is_on_overlay && about.ino() == there.ino()).then_some(())?;
    Some(Facts {
        place: FilePlace {
            device: Device(0),
            path,
        },
        sha256: file::sha256(&program).ok()?,
        size: about.len(),
        privileges: file::privileges(&program).ok()?,
    })
}
