//! The events that `binauth events` shows: JSON lines in two files of bounded size.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    path::PathBuf,
    sync::{
        Condvar, Mutex, PoisonError,
        mpsc::{self, Receiver, SyncSender},
    },
    time::Duration,
};

use binauth_host::sync::lock;
use binauth_policy::text;

use crate::control::Event;

/// How far the disk or a follower may fall behind.
const MAX_BEHIND: usize = 2048;

/// A thread of its own writes the files, so that a slow disk holds up nothing else.
pub(crate) struct EventLog {
    path: PathBuf,
    max_file_len: u64,
    log: Mutex<Tail>,
    changed: Condvar,
}

#[derive(Default)]
struct Tail {
    /// Oldest first. An event stays here while it is being written.
    unwritten: VecDeque<Event>,
    /// The length of the newer file without those, while one is being written.
    written_len: Option<u64>,
    followers: Vec<SyncSender<Event>>,
    /// Events that could not be written.
    dropped: u64,
}

impl EventLog {
    pub(super) fn new(path: PathBuf, max_file_len: u64) -> Self {
        Self {
            path,
            max_file_len,
            log: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    fn older(&self) -> PathBuf {
        self.path.with_added_extension("1")
    }

    pub(super) fn append(&self, event: Event) {
        let mut log = lock(&self.log);
        log.followers
            .retain(|follower| follower.try_send(event.clone()).is_ok());
        if log.unwritten.len() < MAX_BEHIND {
            log.unwritten.push_back(event);
            self.changed.notify_all();
        } else {
            log.dropped += event.count;
        }
    }

    pub(crate) fn dropped(&self) -> u64 {
        lock(&self.log).dropped
    }

    pub(crate) fn write_for_ever(&self) {
        // A power cut or a full disk may have left half a line.
        let mut ends_cleanly = false;
        loop {
            ends_cleanly = self.write_next(ends_cleanly);
        }
    }

    /// Waits for an event, and says whether it could be written.
    fn write_next(&self, ends_cleanly: bool) -> bool {
        let log = self
            .changed
            .wait_while(lock(&self.log), |log| log.unwritten.is_empty());
        let event = log.unwrap_or_else(PoisonError::into_inner).unwritten[0].clone();
        let written = self.write(&event, ends_cleanly);
        let mut log = lock(&self.log);
        log.unwritten.pop_front();
        if log.written_len.take() > Some(self.max_file_len) {
            // Under the lock, so that no reader gets one file twice. A failure is tried again.
            let _ = fs::rename(&self.path, self.older());
        }
        if written.is_err() {
            log.dropped += event.count;
        }
        self.changed.notify_all();
        written.is_ok()
    }

    fn write(&self, event: &Event, ends_cleanly: bool) -> io::Result<()> {
        let mut file = File::options().append(true).create(true).open(&self.path)?;
        let length = file.metadata()?.len();
        lock(&self.log).written_len = Some(length);
        let start = if ends_cleanly || length == 0 {
            ""
        } else {
            "\n"
        };
        file.write_all(format!("{start}{}\n", text::json_line(event)?).as_bytes())
    }

    pub(super) fn await_written(&self, timeout: Duration) {
        drop(
            self.changed
                .wait_timeout_while(lock(&self.log), timeout, |log| !log.unwritten.is_empty()),
        );
    }

    /// The events so far, oldest first, and if asked for, every event after them.
    pub(crate) fn read(
        &self,
        follow: bool,
    ) -> (impl Iterator<Item = Event> + use<>, Option<Receiver<Event>>) {
        let mut log = lock(&self.log);
        let open = |(path, length): (PathBuf, Option<u64>)| {
            let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
            Some(
                File::open(path)
                    .ok()?
                    .take(length.unwrap_or(metadata.len())),
            )
        };
        let files = [(self.older(), None), (self.path.clone(), log.written_len)].map(open);
        let lines = files
            .into_iter()
            .flatten()
            .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
        let written = lines.filter_map(|line| serde_json::from_slice(&line).ok());
        let live = follow.then(|| {
            let (follower, live) = mpsc::sync_channel(MAX_BEHIND);
            log.followers.push(follower);
            live
        });
        (written.chain(log.unwritten.clone()), live)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(pid: u32) -> Event {
        serde_json::from_value(serde_json::json!({
            "time": "2026-01-01T00:00:00Z", "verdict": "denied", "reason": "modified", "hook": "exec",
            "path": "/a\n", "pid": pid, "uid": 0, "exe": "/sh", "parent": "init", "parent_pid": 1,
            "profile": "host", "count": 1,
        }))
        .unwrap()
    }

    #[test]
    fn keeps_the_newest_events_past_a_torn_line() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("events");
        fs::write(&path, r#"{"time":"20"#).unwrap();
        let log = EventLog::new(path, 1000);
        log.append(event(0));
        assert!(log.write_next(false));
        assert!(log.read(false).0.eq([event(0)]));

        for pid in 1..100 {
            log.append(event(pid));
            assert!(log.write_next(true));
        }
        let kept: Vec<_> = log.read(false).0.map(|event| event.pid).collect();
        assert!((5..20).contains(&kept.len()), "{kept:?}");
        assert!(kept.iter().copied().eq(100 - kept.len() as u32..100));
    }

    #[test]
    fn shows_each_event_once_however_far_the_disk_is() {
        let directory = tempfile::tempdir().unwrap();
        let log = EventLog::new(directory.path().join("events"), u64::MAX);
        let shown = || log.read(false).0.map(|event| event.pid).collect::<Vec<_>>();
        (0..3).for_each(|pid| log.append(event(pid)));
        assert_eq!(shown(), [0, 1, 2]);
        assert!(log.write_next(false));
        assert_eq!(shown(), [0, 1, 2]);
        // In the file already, and not yet taken off the queue.
        log.write(&event(1), true).unwrap();
        assert_eq!(shown(), [0, 1, 2]);

        (0..MAX_BEHIND as u32).for_each(|pid| log.append(event(pid)));
        assert_eq!(log.dropped(), 2);
    }
}
