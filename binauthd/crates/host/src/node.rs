//! What a Kubernetes node that runs binauthd in a pod needs in order to fetch the next bundle.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use binauth_policy::{Device, Digest, FileFacts, FilePlace, paths};

use crate::{
    containers::{self, LocalImage, Overlay},
    inspect, processes,
};

const SERVICES: [&str; 7] = [
    "kubelet",
    "k3s",
    "rke2",
    "containerd",
    "containerd-shim-runc-v2",
    "crio",
    "conmon",
];
/// These run a private copy of themselves.
const RUNTIMES: [&str; 2] = ["runc", "crun"];
const DIRECTORIES: [&str; 5] = [
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/opt/bin",
];

/// Whether `binauth node` is running on this host.
pub fn has_pod() -> bool {
    fs::metadata(paths::CONFIG_MAP).is_ok()
}

/// The paths of the kubelet, the container runtime and their helpers.
pub(crate) fn programs() -> Vec<PathBuf> {
    find(&[&SERVICES[..], &RUNTIMES].concat())
}

pub fn runtimes() -> Vec<PathBuf> {
    find(&RUNTIMES)
}

/// Looks for these programs in the usual directories, and beside the node's running services.
fn find(names: &[&str]) -> Vec<PathBuf> {
    if !has_pod() {
        return Vec::new();
    }
    let is_roots_service = |pid: &i32| {
        processes::cgroup(*pid).is_ok_and(|cgroup| cgroup.starts_with("/system.slice/"))
            && processes::identity(*pid).is_ok_and(|(uid, _)| uid == 0)
    };
    let beside = processes::pids()
        .filter(is_roots_service)
        .filter_map(|pid| {
            let program = processes::program(pid);
            let is_known = SERVICES
                .iter()
                .any(|name| program.as_path().ends_with(name));
            is_known.then_some(program.as_path().parent()?.to_owned())
        });
    let paths = DIRECTORIES
        .map(PathBuf::from)
        .into_iter()
        .chain(beside)
        .flat_map(|directory| names.iter().map(move |name| directory.join(name)));
    paths
        .flat_map(fs::canonicalize)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

/// This process's cgroup, if it runs in binauth's pod.
pub fn own_cgroup() -> Option<String> {
    has_pod().then(|| processes::cgroup(std::process::id() as i32).ok())?
}

/// A container of the daemon's pod.
pub struct OwnContainer {
    pub cgroup: String,
    pub image: Option<Digest>,
}

/// The images' programs that run in the daemon's pod, the sandbox's included.
pub fn own_pod() -> Vec<(OwnContainer, FileFacts)> {
    let own = own_cgroup().unwrap_or_default();
    let Some(pod) = Path::new(&own).parent() else {
        return Vec::new();
    };
    let members: Vec<_> = processes::pids()
        .filter_map(|pid| Some((pid, processes::cgroup(pid).ok()?)))
        .filter(|(_, cgroup)| Path::new(cgroup).starts_with(pod))
        .collect();
    // The daemon has left its container's mounts, so another process there has to tell the image.
    let image_in = |cgroup: &str| {
        let mut inside = members.iter().filter(|(_, own)| own == cgroup);
        inside.find_map(|&(pid, _)| image_of(pid, cgroup))
    };
    let mut found: Vec<_> = (members.iter())
        .filter_map(|(pid, cgroup)| {
            let program = image_program(*pid)?;
            let (image, cgroup) = (image_in(cgroup), cgroup.clone());
            Some((OwnContainer { cgroup, image }, program))
        })
        .collect();
    found.sort_by_key(|(_, facts)| facts.sha256);
    found.dedup_by_key(|(_, facts)| facts.sha256);
    found
}

fn image_of(pid: i32, cgroup: &str) -> Option<Digest> {
    let table = fs::read(format!("/proc/{pid}/mountinfo")).ok()?;
    let overlay = Overlay::find(&table, containers::root_device(pid)?)?;
    Some(LocalImage::of(&overlay, cgroup)?.id)
}

/// The image's program that a process runs. `None` for runc or crun, which enter the pod only to
/// start a process.
fn image_program(pid: i32) -> Option<FileFacts> {
    let link = PathBuf::from(format!("/proc/{pid}/exe"));
    let program = inspect::open_regular(&link).ok()?;
    let path = fs::read_link(&link).ok()?;
    let is_on_overlay = rustix::fs::fstatfs(&program).ok()?.f_type == libc::OVERLAYFS_SUPER_MAGIC;
    let is_runtime = RUNTIMES.iter().any(|name| path.ends_with(name));
    (is_on_overlay && !is_runtime).then_some(())?;
    Some(FileFacts {
        place: FilePlace {
            device: Device(0),
            path,
        },
        sha256: inspect::sha256(&program).ok()?,
        size: program.metadata().ok()?.len(),
        privileges: inspect::privileges(&program).ok()?,
    })
}
