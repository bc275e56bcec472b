//! Runs work on untrusted bytes in a child that has given up root: `binauth unprivileged JOB`.
//!
//! The child reads its standard input, and answers in frames: two 64-bit lengths, a JSON message,
//! and a body of raw bytes. The parent believes no more of that than it would of the input.

use std::{
    env,
    fs::File,
    io::{self, BufReader, PipeReader, Read, Seek, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use binauth_policy::paths;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{MemfdFlags, memfd_create},
    io::retry_on_intr,
};
use serde::{Serialize, de::DeserializeOwned};

/// Tells a daemon in a pod where `binauth` is, as the node does not have it.
pub const CLI_VARIABLE: &str = "BINAUTH_CLI";

/// The program that starts a child. The child is always `binauth`: the seal exempts `binauthd`,
/// whoever runs it.
#[derive(Clone, Copy)]
pub enum Parent {
    Cli,
    Daemon,
}

impl Parent {
    pub fn command(self, job: &str) -> Command {
        let mut command = match self {
            // Unlike the program's path, this still works after an upgrade has replaced it.
            Self::Cli => Command::new("/proc/self/exe"),
            Self::Daemon => cli_of_daemon(),
        };
        command.arg0("binauth").args(["unprivileged", job]);
        command
    }
}

/// `binauth`, as the daemon finds it.
pub fn cli_of_daemon() -> Command {
    // As `cargo install` leaves it.
    let beside =
        || Some(env::current_exe().ok()?.with_file_name("binauth")).filter(|cli| cli.exists());
    let found = env::var_os(CLI_VARIABLE).map(PathBuf::from).or_else(beside);
    Command::new(found.unwrap_or_else(|| paths::CLI.into()))
}

/// A file in memory, so that the parent need not wait for the child to read it.
pub fn input(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("binauth-input", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

/// Is killed when it is dropped.
pub struct Child {
    process: std::process::Child,
    output: BufReader<Output>,
}

struct Output {
    pipe: PipeReader,
    deadline: Option<Instant>,
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(deadline) = self.deadline {
            let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
            if retry_on_intr(|| poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], left.as_ref()))?
                == 0
            {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "the unprivileged child took too long",
                ));
            }
        }
        self.pipe.read(buffer)
    }
}

impl Child {
    pub fn spawn(
        mut command: Command,
        input: impl Into<Stdio>,
        timeout: Option<Duration>,
    ) -> io::Result<Self> {
        let (pipe, childs_end) = io::pipe()?;
        let process = command.stdin(input).stdout(childs_end).spawn();
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        Ok(Self {
            process: process.map_err(|error| {
                let program = command.get_program().display();
                io::Error::other(format!(
                    "cannot start {program} as an unprivileged child: {error}"
                ))
            })?,
            output: BufReader::new(Output { pipe, deadline }),
        })
    }

    /// The next frame, which may have up to `max_len` bytes.
    pub fn receive<T: DeserializeOwned>(&mut self, max_len: u64) -> io::Result<(T, Vec<u8>)> {
        let [message_len, body_len] = [self.read_length()?, self.read_length()?];
        if message_len.saturating_add(body_len) > max_len {
            return Err(io::Error::other(
                "the unprivileged child's answer is too long",
            ));
        }
        let message = serde_json::from_slice(&self.read(message_len)?)?;
        Ok((message, self.read(body_len)?))
    }

    fn read_length(&mut self) -> io::Result<u64> {
        Ok(bytemuck::pod_read_unaligned(&self.read(8)?))
    }

    fn read(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if (&mut self.output).take(length).read_to_end(&mut bytes)? as u64 == length {
            return Ok(bytes);
        }
        Err(io::Error::other(format!(
            "the unprivileged child failed ({})",
            self.end()?
        )))
    }

    fn end(&mut self) -> io::Result<ExitStatus> {
        self.process.kill()?;
        self.process.wait()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// The child's end of [`Child::receive`].
pub fn send(message: &impl Serialize, body: &[u8]) -> io::Result<()> {
    let (message, mut output) = (serde_json::to_vec(message)?, io::stdout().lock());
    output.write_all(bytemuck::bytes_of(&[
        message.len() as u64,
        body.len() as u64,
    ]))?;
    output.write_all(&message)?;
    output.write_all(body)?;
    output.flush()
}

/// An error as it travels in a frame.
pub fn describe(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer_of(script: &str, timeout: Duration) -> Result<(u8, Vec<u8>), String> {
        let mut shell = Command::new("sh");
        // `lengths A B` starts a frame.
        shell.args([
            "-c",
            &format!(r#"lengths() {{ printf "\\$1\0\0\0\0\0\0\0\\$2\0\0\0\0\0\0\0"; }}; {script}"#),
        ]);
        let mut child = Child::spawn(shell, input(b"abc").unwrap(), Some(timeout)).unwrap();
        let answer = child.receive(4).map_err(|error| error.to_string());
        let process = PathBuf::from(format!("/proc/{}", child.process.id()));
        drop(child);
        assert!(!process.exists(), "the child is left behind");
        answer
    }

    #[test]
    fn a_child_that_crashes_overflows_or_hangs_gives_no_answer() {
        let patient = Duration::from_secs(600);
        assert_eq!(
            answer_of("lengths 1 3; printf 7; exec cat", patient),
            Ok((7, b"abc".into()))
        );
        for (script, complaint) in [
            ("lengths 1 3; printf 7ab; kill -ABRT $$", "SIGABRT"),
            ("exit 5", "exit status: 5"),
            ("lengths 1 4; exec yes 7", "too long"),
            ("lengths 1 0; printf x", "expected value"),
            ("exec sleep 600 >&-", "failed"),
        ] {
            let error = answer_of(script, patient).unwrap_err();
            assert!(error.contains(complaint), "{script}: {error}");
        }
        let error =
            answer_of("lengths 1 3; exec sleep 600", Duration::from_millis(50)).unwrap_err();
        assert!(error.ends_with("took too long"), "{error}");
    }
}
