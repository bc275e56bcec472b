//! Running commands and judging how they ended.

use std::{
    ffi::OsStr,
    os::unix::process::CommandExt,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

/// The ordinary user's uid and gid.
pub(crate) const USER: u32 = 1000;

/// Runs `binauth` with arguments of any string or path type.
macro_rules! binauth {
    ($($argument:expr),*) => {
        $crate::support::finish(std::process::Command::new("binauth")$(.arg(&$argument))*)
    };
}
pub(crate) use binauth;

/// A command that has ended.
#[derive(Debug)]
#[must_use = "check how it ended"]
pub(crate) struct Finished {
    command: String,
    /// None after a signal.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{}", self.report());
        self
    }

    #[track_caller]
    pub(crate) fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn fails(&self) -> &Self {
        assert_ne!(self.code, Some(0), "{}", self.report());
        self
    }

    /// Checks text that is meant for people, on either stream.
    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(said, "no {text:?} from {}", self.report());
        self
    }

    #[track_caller]
    pub(crate) fn json_lines(&self) -> Vec<Value> {
        let lines: Result<_, _> = self.stdout.lines().map(serde_json::from_str).collect();
        lines.unwrap_or_else(|error| panic!("{error} from {}", self.report()))
    }

    /// The one object that was printed.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        let mut lines = self.json_lines();
        assert_eq!(lines.len(), 1, "{}", self.report());
        lines.remove(0)
    }

    fn report(&self) -> String {
        format!(
            "{}\n{:.4000}{:.4000}",
            self.command, self.stdout, self.stderr
        )
    }
}

#[track_caller]
pub(crate) fn finish(command: &mut Command) -> Finished {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot start {command:?}: {error}"),
    };
    Finished {
        command: format!("{command:?}"),
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// Runs a shell script, which may fail.
#[track_caller]
pub(crate) fn try_sh(script: &str) -> Finished {
    finish(Command::new("sh").args(["-ec", script]))
}

/// Runs a shell script, which must succeed, and returns its output without the last newline.
#[track_caller]
pub(crate) fn sh(script: &str) -> String {
    try_sh(script).succeeds().stdout.trim_end().to_owned()
}

/// A command that runs as the ordinary user.
pub(crate) fn as_user(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.uid(USER).gid(USER).current_dir("/");
    command
}

/// Runs a shell script, which may fail, as the ordinary user.
#[track_caller]
pub(crate) fn user_sh(script: &str) -> Finished {
    finish(as_user("sh").args(["-ec", script]))
}

/// Runs a shell script when the test ends, however it ends.
#[must_use = "the script runs when this is dropped"]
pub(crate) struct Afterwards(pub(crate) &'static str);

impl Drop for Afterwards {
    fn drop(&mut self) {
        let finished = try_sh(self.0);
        if !thread::panicking() {
            finished.succeeds();
        }
    }
}

/// Unmounts when the test ends.
#[must_use = "it unmounts when this is dropped"]
pub(crate) struct Unmount(pub(crate) &'static str);

impl Drop for Unmount {
    fn drop(&mut self) {
        let finished = finish(Command::new("umount").arg(self.0));
        if !thread::panicking() {
            finished.succeeds();
        }
    }
}

/// Waits until `condition` holds. The limit is there only to name what never happened.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(300));
    }
}
