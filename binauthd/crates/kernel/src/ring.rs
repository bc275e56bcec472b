//! Reads what the hooks report.

use std::{
    ffi::OsStr,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use aya::maps::{Map, MapData, RingBuf};
use binauth_common::{
    decision::Layer,
    event::{Arguments, EventHead, Hook, Kind, LONG_NAMES, PathHead, SHORT_NAMES, UNSET},
};
use binauth_policy::{Device, Digest, FilePlace, Reason};

use crate::{KernelError, pins, prober::CANARY_NAME};

#[derive(Clone, Debug)]
pub struct KernelEvent {
    pub kind: Kind,
    pub hook: Hook,
    pub reason: Reason,
    /// Nanoseconds since boot.
    pub time: u64,
    pub file: FilePlace,
    pub inode: u64,
    pub sha256: Option<Digest>,
    pub pid: u32,
    /// Tells one exec of a process from its next.
    pub execs: u16,
    pub uid: u32,
    pub login_uid: Option<u32>,
    pub session: Option<u32>,
    pub terminal: Option<String>,
    /// The first ones, if that setting is on.
    pub arguments: Vec<String>,
    pub exe: FilePlace,
    pub parent_pid: u32,
    pub parent: String,
    /// The path of the cgroup, or its start.
    pub cgroup: String,
    pub profile: u8,
    pub layer: Layer,
    /// The ID of the image of the caller's container.
    pub image: Option<Digest>,
}

impl KernelEvent {
    /// Whether this is the refusal that `binauth status` causes on purpose, to see if the host
    /// enforces.
    pub fn is_cli_canary(&self) -> bool {
        let name = self.file.path.file_name().unwrap_or_default().as_bytes();
        (self.hook, self.reason) == (Hook::Mmap, Reason::AnonymousCode)
            && name.strip_prefix(b"memfd:") == Some(CANARY_NAME.as_bytes())
            && self.exe.path.ends_with("binauth")
    }

    /// Whether this is BuildKit trying a program of each architecture, to see which are emulated.
    /// It expects most to fail.
    pub fn is_emulation_probe(&self) -> bool {
        let directory = self.file.path.parent().and_then(Path::file_name);
        let is_buildkit = |name| self.exe.path.ends_with(name);
        (self.hook, self.uid) == (Hook::Exec, 0)
            && self.file.path.ends_with("check")
            && directory.is_some_and(|name| name.as_bytes().starts_with(b"qemu-check"))
            && ["dockerd", "buildkitd"].into_iter().any(is_buildkit)
    }
}

pub struct Ring(RingBuf<MapData>);

impl Ring {
    /// Refusals, measurements and changed files.
    pub fn of_events() -> Result<Self, KernelError> {
        Self::open("binauth_events")
    }

    /// Uses of enrolled files. The hooks wake its reader only once it is a quarter full.
    pub fn of_runs() -> Result<Self, KernelError> {
        Self::open("binauth_runs")
    }

    /// Resumes where the previous daemon stopped reading.
    fn open(name: &str) -> Result<Self, KernelError> {
        Ok(Self(Map::RingBuf(pins::channel(name)?).try_into()?))
    }

    /// Becomes readable when there are events.
    pub fn readiness(&self) -> io::Result<OwnedFd> {
        self.0.as_fd().try_clone_to_owned()
    }

    pub fn drain(&mut self, mut take: impl FnMut(KernelEvent)) {
        while let Some(bytes) = self.0.next() {
            decode(&bytes).into_iter().for_each(&mut take);
        }
    }
}

fn decode(bytes: &[u8]) -> Option<KernelEvent> {
    let (head, names) = bytes.split_at_checked(size_of::<EventHead>())?;
    let head: EventHead = bytemuck::pod_read_unaligned(head);
    Some(KernelEvent {
        kind: Kind::from_code(head.kind)?,
        hook: Hook::from_code(head.hook)?,
        reason: Reason::from_code(head.reason)?,
        time: head.time,
        file: place(head.file, names),
        inode: head.inode,
        sha256: (head.digest != [0; 4]).then(|| Digest::from_words(head.digest)),
        pid: head.pid,
        execs: head.execs,
        uid: head.uid,
        login_uid: Some(head.login_uid).filter(|&uid| uid != UNSET),
        session: Some(head.session).filter(|&session| session != UNSET),
        terminal: Some(text(&head.terminal)).filter(|name| !name.is_empty()),
        arguments: arguments(names).unwrap_or_default(),
        exe: place(head.exe, &head.exe_names),
        parent_pid: head.parent_pid,
        parent: text(&head.parent_name),
        cgroup: head
            .cgroup_names
            .get(..head.cgroup_length as usize)?
            .split_inclusive(|&byte| byte == 0)
            .map(|name| format!("/{}", text(name)))
            .collect(),
        profile: head.profile,
        layer: Layer(head.layer as u8),
        image: (head.image != [0; 4]).then(|| Digest::from_words(head.image)),
    })
}

/// They follow the room for names, which has one of two sizes.
fn arguments(after_head: &[u8]) -> Option<Vec<String>> {
    let start = after_head.len().checked_sub(size_of::<Arguments>());
    let start = start.filter(|start| [SHORT_NAMES, LONG_NAMES].contains(start))?;
    let Arguments { length, bytes } = bytemuck::pod_read_unaligned(&after_head[start..]);
    let words = bytes
        .get(..length as usize)?
        .split_inclusive(|&byte| byte == 0);
    Some(words.map(text).collect())
}

/// A path too long for the event starts with `...`.
pub(crate) fn place(head: PathHead, names: &[u8]) -> FilePlace {
    let names = names.get(..head.length.into()).unwrap_or_default();
    let mut path = PathBuf::from(if head.complete == 0 { "..." } else { "/" });
    for name in names
        .rsplit(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
    {
        path.push(OsStr::from_bytes(name));
    }
    FilePlace {
        device: Device(head.device),
        path,
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}
