//! Holds the list of processes against their parents' lists of children, and against /proc.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
};

use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, openat, statat},
    mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen},
};

use super::{
    report::{Blind, Examined, Kind, Seen, Subject, Suspicion},
    view::{MAX_ITEMS, View, string},
};

const UNLISTED: &str = "runs, and is missing from the list of tasks";
const MAX_SUSPECTS: usize = 16;

/// What /proc shows.
pub(super) trait Processes {
    fn pids(&self) -> Seen<BTreeSet<u32>>;
    fn has(&self, pid: u32) -> bool;
}

/// A /proc of our own, since the host's may be mounted to hide processes.
pub(super) struct Proc(OwnedFd);

impl Proc {
    pub(super) fn mount() -> Seen<Self> {
        const FIRST_NAMESPACE: u64 = 0xefff_fffc;
        if fs::metadata("/proc/self/ns/pid")
            .map_err(Blind::because)?
            .ino()
            != FIRST_NAMESPACE
        {
            return Err(Blind::because("binauthd is in a PID namespace"));
        }
        let mount = fsopen("proc", FsOpenFlags::FSOPEN_CLOEXEC).and_then(|context| {
            fsconfig_create(&context)?;
            fsmount(
                &context,
                FsMountFlags::FSMOUNT_CLOEXEC,
                MountAttrFlags::MOUNT_ATTR_RDONLY,
            )
        });
        let cannot = |error| Blind::Because(format!("cannot mount /proc: {error}"));
        mount.map(Self).map_err(cannot)
    }
}

impl Processes for Proc {
    fn pids(&self) -> Seen<BTreeSet<u32>> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = openat(&self.0, ".", flags, Mode::empty()).and_then(Dir::new);
        let mut pids = BTreeSet::new();
        for entry in root.map_err(Blind::because)? {
            let entry = entry.map_err(Blind::because)?;
            pids.extend(entry.file_name().to_string_lossy().parse::<u32>());
        }
        Ok(pids)
    }

    fn has(&self, pid: u32) -> bool {
        statat(&self.0, pid.to_string(), AtFlags::empty()).is_ok()
    }
}

#[derive(Clone, Copy)]
struct Task {
    pid: u32,
    start: u64,
    has_exited: bool,
    first_child: u64,
    /// The next link, and the previous.
    siblings: [u64; 2],
}

struct Reader<'a> {
    view: View<'a>,
    /// Of [`Task`]'s fields, in order.
    offsets: [u64; 5],
}

impl Reader<'_> {
    fn task(&self, address: u64) -> Option<Task> {
        let [pid, start, exit_state, children, sibling] = self.offsets;
        let task = self.view.copy(address, &self.offsets).ok()?;
        Some(Task {
            pid: task.at(pid),
            start: task.at(start),
            has_exited: task.at::<u32>(exit_state) != 0,
            first_child: task.at(children),
            siblings: task.at(sibling),
        })
    }

    fn listed(&self) -> Seen<BTreeMap<u64, Task>> {
        let links = "task_struct.tasks";
        let head = self.view.get("init_task")? + self.view.get(links)?;
        let tasks = self.view.list(head, links)?.into_iter();
        Ok((tasks.filter_map(|address| Some((address, self.task(address)?)))).collect())
    }

    /// The children of listed processes that are not listed themselves.
    fn strays(&self, listed: &BTreeMap<u64, Task>) -> Vec<(u64, Task)> {
        let [.., children, sibling] = self.offsets;
        let mut strays = Vec::new();
        for (parent, task) in listed {
            let head = parent.wrapping_add(children);
            let (mut link, mut previous) = (task.first_child, head);
            while link != head && strays.len() < MAX_ITEMS {
                let address = link.wrapping_sub(sibling);
                let known = listed.get(&address).copied();
                let child = known.or_else(|| self.task(address));
                let Some(child) = child.filter(|child| child.siblings[1] == previous) else {
                    break;
                };
                strays.extend(known.is_none().then_some((address, child)));
                (link, previous) = (child.siblings[0], link);
            }
        }
        strays
    }

    fn suspicion(&self, address: u64, task: Task, detail: &'static str) -> Option<Suspicion> {
        let name = self
            .view
            .field::<[u8; 16]>(address, "task_struct.comm")
            .ok()?;
        let now = self.task(address)?;
        (!now.has_exited && (now.pid, now.start) == (task.pid, task.start)).then(|| Suspicion {
            subject: Subject::Task(string(&name), task.pid),
            ..Suspicion::at(Kind::HiddenTask, address, detail, task.start)
        })
    }
}

/// A process that starts or ends meanwhile is suspected at worst in this pass, and in no later one.
/// Returns how many bytes were read as well.
pub(super) fn hidden(view: View<'_>, proc: &dyn Processes) -> Seen<Examined> {
    let field = |name| view.get(&format!("task_struct.{name}"));
    let offsets = [
        field("tgid")?,
        field("start_time")?,
        field("exit_state")?,
        field("children")?,
        field("sibling")?,
    ];
    let reader = Reader { view, offsets };
    let before = proc.pids()?;
    let listed = reader.listed()?;
    let strays = reader.strays(&listed);
    let mut suspicions = Vec::new();

    let unseen = listed
        .iter()
        .filter(|(_, task)| !before.contains(&task.pid));
    let unseen: Vec<_> = unseen.collect();
    let after = if unseen.is_empty() {
        BTreeSet::new()
    } else {
        proc.pids()?
    };
    for (&address, &task) in unseen
        .into_iter()
        .filter(|(_, it)| !after.contains(&it.pid))
    {
        suspicions.extend(reader.suspicion(address, task, "runs, and is missing from /proc"));
    }

    let pids_of = |tasks: &BTreeMap<u64, Task>| tasks.values().map(|task| task.pid).collect();
    let mut unlisted: BTreeSet<u32> = &before - &pids_of(&listed);
    unlisted.retain(|&pid| proc.has(pid));
    if !(unlisted.is_empty() && strays.is_empty()) {
        let again = reader.listed()?;
        unlisted = &unlisted - &pids_of(&again);
        for (address, task) in strays.into_iter().filter(|(it, _)| !again.contains_key(it)) {
            unlisted.remove(&task.pid);
            suspicions.extend(reader.suspicion(address, task, UNLISTED));
        }
        let running = unlisted.into_iter().filter(|&pid| proc.has(pid));
        suspicions.extend(running.map(|pid| {
            let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
            Suspicion {
                subject: Subject::Task(string(name.trim_ascii_end()), pid),
                ..Suspicion::at(Kind::HiddenTask, 0, UNLISTED, 0)
            }
        }));
    }
    suspicions.truncate(MAX_SUSPECTS);
    Ok(((listed.len() * size_of::<Task>()) as u64, suspicions))
}
