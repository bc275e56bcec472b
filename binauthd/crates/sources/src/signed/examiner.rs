//! Parses signed files in a child that has given up root.

use std::{
    io::{self, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use binauth_trust::signature::{Certificate, Examined, Fault};
use indicatif::ProgressBar;
use rayon::prelude::*;
use rustix::{
    process::{
        DumpableBehavior, Gid, Resource, Rlimit, Uid, geteuid, set_dumpable_behavior, setrlimit,
    },
    thread,
};

use super::{admission::Candidate, files::SignedFile};

/// The hidden subcommand that runs [`serve`].
const SUBCOMMAND: [&str; 2] = ["signature", "examine"];
const NOBODY: u32 = 65534;
const MAX_CPU_SECONDS: u64 = 600;
const MAX_MEMORY: u64 = 2 << 30;

/// What the child prints: a verdict, or why the file could not be read.
type Answer = Result<Result<Examined, Fault>, String>;

pub fn examine_all(
    paths: &[PathBuf],
    known: &[Certificate],
    progress: &ProgressBar,
) -> Vec<Candidate> {
    progress.set_length(paths.len() as u64);
    let candidates = paths.par_iter().with_max_len(1).map(|path| {
        let examined = match examine(path, known) {
            Ok(verdict) => verdict.map_err(|fault| fault.to_string()),
            Err(error) => Err(error.to_string()),
        };
        progress.inc(1);
        (path.as_path().into(), examined)
    });
    candidates.collect()
}

fn examine(path: &Path, known: &[Certificate]) -> io::Result<Result<Examined, Fault>> {
    // Unlike the program's path, this still works after an upgrade has replaced it.
    let mut child = Command::new("/proc/self/exe")
        .arg0("binauth")
        .args(SUBCOMMAND)
        .arg(path)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let request = serde_json::to_vec(known)?;
    let sent = child.stdin.take().map(|mut pipe| pipe.write_all(&request));
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!(
            "its examiner failed ({})",
            output.status
        )));
    }
    sent.transpose()?;
    serde_json::from_slice::<Answer>(&output.stdout)?.map_err(io::Error::other)
}

/// The child. It must still have one thread, since each thread has its own credentials.
pub fn serve(path: &Path) -> io::Result<()> {
    let file = SignedFile::open(path);
    confine()?;
    let known: Vec<Certificate> = serde_json::from_reader(io::stdin().lock())?;
    let answer: Answer =
        (file.and_then(|file| file.examine(&known))).map_err(|error| error.to_string());
    io::stdout().write_all(&serde_json::to_vec(&answer)?)
}

fn confine() -> io::Result<()> {
    for (resource, limit) in [
        (Resource::Cpu, MAX_CPU_SECONDS),
        (Resource::Data, MAX_MEMORY),
        (Resource::Nofile, 0),
    ] {
        // Only a limit that is lower already makes this fail.
        let _ = setrlimit(
            resource,
            Rlimit {
                current: Some(limit),
                maximum: Some(limit),
            },
        );
    }
    thread::set_no_new_privs(true)?;
    if geteuid().is_root() {
        let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    // Other processes of the same user must not be able to trace it and change its answer.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}
