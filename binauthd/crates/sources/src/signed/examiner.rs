//! Parses signed files in a child that has given up root.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use binauth_host::{
    child::{self, Child, Parent},
    confine,
    inspect::open_regular,
};
use binauth_trust::signature::{Certificate, Examined, Fault};
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{admission::Candidate, files::SignedFile};

const TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_ANSWER_LEN: u64 = 64 << 20;

/// What the child prints: a verdict, or why the file could not be read.
type Answer = Result<Result<Examined, Fault>, String>;

pub fn examine_all(
    paths: &[PathBuf],
    known: &[Certificate],
    progress: &ProgressBar,
) -> Vec<Candidate> {
    progress.set_length(paths.len() as u64);
    let candidates = paths.par_iter().with_max_len(1).map(|path| {
        let examined = match examine(path, None, known) {
            Ok(verdict) => verdict.map_err(|fault| fault.to_string()),
            Err(error) => Err(error.to_string()),
        };
        progress.inc(1);
        (path.as_path().into(), examined)
    });
    candidates.collect()
}

/// Without a `detached` signature, takes the one beside the file, or in it.
pub fn examine(
    path: &Path,
    detached: Option<&[u8]>,
    known: &[Certificate],
) -> io::Result<Result<Examined, Fault>> {
    let mut command = Parent::Cli.command("examine");
    // To the child, /dev/stdin would mean another file.
    command.arg("--").arg(path.canonicalize()?).env_clear();
    let request = child::input(&serde_json::to_vec(&(detached, known))?)?;
    let (answer, _) =
        Child::spawn(command, request, Some(TIMEOUT))?.receive::<Answer>(MAX_ANSWER_LEN)?;
    answer.map_err(io::Error::other)
}

/// The child's part.
pub fn serve(path: &Path) -> io::Result<()> {
    let (detached, known): (Option<Vec<u8>>, Vec<Certificate>) =
        serde_json::from_reader(io::stdin().lock())?;
    let file = match detached {
        Some(_) => open_regular(path).map(|file| SignedFile { file, detached }),
        None => SignedFile::open(path),
    };
    confine::to_open_files()?;
    let answer: Answer = file
        .and_then(|file| file.examine(&known))
        .map_err(child::describe);
    child::send(&answer, &[])
}
