//! Notices which files in the watched directories have changed.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use binauth_policy::{RawPath, paths};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::inotify::{self, CreateFlags, WatchFlags},
    io::retry_on_intr,
};
use walkdir::WalkDir;

use super::files::detached_path;

/// The most files and directories looked at below one watched directory.
const MAX_ENTRIES: usize = 50_000;
/// Lets a burst of changes end, and bounds how often anyone can make us look.
const SETTLE: Duration = Duration::from_millis(250);
/// The longest wait, for what inotify does not report, such as a new mount.
const TIMEOUT: Timespec = Timespec {
    tv_sec: 60,
    tv_nsec: 0,
};

/// Changes whenever a file or its detached signature may have changed.
pub type Stamp = [Option<(u64, u64, i64, i64)>; 2];

#[derive(Default)]
pub struct Survey {
    pub files: BTreeMap<PathBuf, Stamp>,
    pub problems: Vec<String>,
}

pub struct Watcher(OwnedFd);

impl Watcher {
    pub fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(
            CreateFlags::CLOEXEC | CreateFlags::NONBLOCK,
        )?))
    }

    /// Lists the files below `roots`, and watches each directory before it reads it.
    pub fn survey<'a>(&self, roots: impl Iterator<Item = &'a Path>) -> Survey {
        // A change of the policy or the configuration may make a refused file acceptable. Without
        // these two watches, it is noticed later.
        let _ = inotify::add_watch(&self.0, paths::STORE_DIR, WatchFlags::MODIFY);
        let _ = inotify::add_watch(&self.0, paths::STATE_DIR, WatchFlags::MOVED_TO);
        let mut survey = Survey::default();
        for root in roots {
            if let Err(error) = self.descend(root, &mut survey.files) {
                survey.problems.push(format!(
                    "cannot watch all of {}: {error}",
                    RawPath::from(root)
                ));
            }
        }
        survey
    }

    fn descend(&self, root: &Path, files: &mut BTreeMap<PathBuf, Stamp>) -> io::Result<()> {
        let changes =
            WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::CREATE | WatchFlags::DELETE;
        let stamp = |file: Metadata| (file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        let mut result = Ok(());
        // An entry that vanishes during the walk has caused an event, and so another walk.
        let entries = WalkDir::new(fs::canonicalize(root)?).same_file_system(true);
        for (count, entry) in entries.into_iter().flatten().enumerate() {
            if count == MAX_ENTRIES {
                return Err(io::Error::other(format!(
                    "it has over {MAX_ENTRIES} entries"
                )));
            } else if entry.file_type().is_dir() {
                let watch =
                    inotify::add_watch(&self.0, entry.path(), changes | WatchFlags::DONT_FOLLOW);
                result = result.and(watch.map(drop));
            } else if entry.file_type().is_file() {
                let both = [entry.path(), &detached_path(entry.path())];
                files.insert(
                    entry.path().into(),
                    both.map(|path| fs::metadata(path).ok().map(stamp)),
                );
            }
        }
        Ok(result?)
    }

    /// Returns when something may have changed.
    pub fn wait(&self) -> io::Result<()> {
        retry_on_intr(|| poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&TIMEOUT)))?;
        thread::sleep(SETTLE);
        // One read, so that a flood cannot keep us here. What is left ends the next wait at once.
        let _ = rustix::io::read(&self.0, &mut vec![0; 1 << 20][..]);
        Ok(())
    }
}
