//! The events that `binauth events` shows: JSON lines in two files of bounded size.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Take, Write},
    path::PathBuf,
    sync::mpsc::{self, Receiver, SyncSender},
};

use binauth_policy::text;

use crate::control::Event;

const MAX_FILE_LEN: u64 = 8 << 20;
/// How far a follower may fall behind.
const FOLLOWER_QUEUE_LEN: usize = 2048;

pub(super) struct History {
    path: PathBuf,
    max_file_len: u64,
    /// A power cut or a full disk may have left half a line.
    ends_cleanly: bool,
    followers: Vec<SyncSender<Event>>,
}

impl History {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            max_file_len: MAX_FILE_LEN,
            ends_cleanly: false,
            followers: vec![],
        }
    }

    fn older(&self) -> PathBuf {
        self.path.with_added_extension("1")
    }

    pub(super) fn append(&mut self, event: &Event) -> io::Result<()> {
        self.followers
            .retain(|follower| follower.try_send(event.clone()).is_ok());
        let mut file = File::options().append(true).create(true).open(&self.path)?;
        let length = file.metadata()?.len();
        let start = if std::mem::take(&mut self.ends_cleanly) || length == 0 {
            ""
        } else {
            "\n"
        };
        file.write_all(format!("{start}{}\n", text::json_line(event)?).as_bytes())?;
        self.ends_cleanly = true;
        if length > self.max_file_len {
            fs::rename(&self.path, self.older())
        } else {
            Ok(())
        }
    }

    /// What has been written so far, oldest first.
    pub(super) fn files(&self) -> Vec<Take<File>> {
        let open = |path| {
            let file = File::open(path).ok()?;
            let length = file.metadata().ok()?.len();
            Some(file.take(length))
        };
        [self.older(), self.path.clone()]
            .into_iter()
            .filter_map(open)
            .collect()
    }

    pub(super) fn follow(&mut self) -> Receiver<Event> {
        let (follower, events) = mpsc::sync_channel(FOLLOWER_QUEUE_LEN);
        self.followers.push(follower);
        events
    }
}

pub(in crate::daemon) fn read(files: Vec<Take<File>>) -> impl Iterator<Item = Event> {
    let lines = files
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines.filter_map(|line| serde_json::from_slice(&line).ok())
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
        let mut history = History {
            max_file_len: 1000,
            ..History::new(path)
        };
        history.append(&event(0)).unwrap();
        assert!(read(history.files()).eq([event(0)]));

        (1..100).for_each(|pid| history.append(&event(pid)).unwrap());
        let kept = Vec::from_iter(read(history.files()).map(|event| event.pid));
        assert!((5..20).contains(&kept.len()), "{kept:?}");
        assert!(kept.iter().copied().eq(100 - kept.len() as u32..100));
    }
}
