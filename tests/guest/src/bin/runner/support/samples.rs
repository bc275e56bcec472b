//! A, which tests enrol, and B, which they do not. The two differ only in the word they print.

use std::{
    fs, io,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, PermissionsExt},
    },
    path::Path,
    process::{Command, Output},
};

use rustix::{
    fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create},
    io::Errno,
};

use super::{Finished, enroll, finish};

pub(crate) const A: &str = "alpha";
pub(crate) const B: &str = "bravo";
pub(crate) const PROGRAM: Sample = Sample(include_bytes!(concat!(env!("OUT_DIR"), "/program")));
/// Prints its word when it is loaded.
pub(crate) const LIBRARY: Sample = Sample(include_bytes!(concat!(env!("OUT_DIR"), "/library")));
pub(crate) const SCRIPT: Sample = Sample(b"#!/bin/sh\necho alpha\n");
const LOADER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/loader"));

#[derive(Clone, Copy)]
pub(crate) struct Sample(&'static [u8]);

impl Sample {
    /// Where the word is in the file.
    pub(crate) fn word_offset(self) -> usize {
        self.0
            .windows(A.len())
            .position(|bytes| bytes == A.as_bytes())
            .unwrap()
    }

    /// The file, printing `word`, which has five letters.
    pub(crate) fn saying(self, word: &str) -> Vec<u8> {
        let mut bytes = self.0.to_vec();
        bytes[self.word_offset()..][..A.len()].copy_from_slice(word.as_bytes());
        bytes
    }

    /// Writes A to `path` and enrols it.
    #[track_caller]
    pub(crate) fn enrolled<P: AsRef<Path>>(self, path: P) -> P {
        write_executable(&path, &self.saying(A));
        enroll(&path);
        path
    }

    /// Writes B to `path`.
    #[track_caller]
    pub(crate) fn unenrolled<P: AsRef<Path>>(self, path: P) -> P {
        write_executable(&path, &self.saying(B));
        path
    }
}

/// Makes a directory for the current test the working directory, and returns its path.
pub(crate) fn enter_test_directory() -> String {
    let directory = format!("/srv/{}", crate::current_test().replace("::", "-"));
    fs::create_dir_all(&directory).unwrap();
    std::env::set_current_dir(&directory).unwrap();
    directory
}

#[track_caller]
pub(crate) fn write_executable(path: impl AsRef<Path>, bytes: &[u8]) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// What the program printed, or why it could not start.
pub(crate) fn try_run(path: impl AsRef<Path>) -> Result<String, Errno> {
    word_of(Command::new(Path::new(".").join(path)).output())
}

pub(crate) fn word_of(result: io::Result<Output>) -> Result<String, Errno> {
    match result {
        Ok(output) => Ok(String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned()),
        Err(error) => Err(Errno::from_io_error(&error).unwrap()),
    }
}

#[track_caller]
pub(crate) fn assert_runs(path: impl AsRef<Path>) {
    assert_eq!(try_run(&path).as_deref(), Ok(A), "{:?}", path.as_ref());
}

#[track_caller]
pub(crate) fn assert_refused(path: impl AsRef<Path>) {
    assert_eq!(try_run(&path), Err(Errno::PERM), "{:?}", path.as_ref());
}

/// A command that passes each of its arguments to dlopen.
pub(crate) fn loader() -> Command {
    let path = Path::new("/usr/local/bin/loader");
    if !path.exists() {
        write_executable(path, LOADER);
        enroll(path);
    }
    Command::new(path)
}

fn load(library: &Path) -> Finished {
    finish(loader().arg(Path::new(".").join(library)))
}

#[track_caller]
pub(crate) fn assert_loads(library: impl AsRef<Path>) {
    assert_eq!(load(library.as_ref()).succeeds().stdout.trim_end(), A);
}

#[track_caller]
pub(crate) fn assert_does_not_load(library: impl AsRef<Path>) {
    load(library.as_ref())
        .exits(1)
        .says("failed to map segment");
}

/// Writes a different five-letter word into a sample, in place.
#[track_caller]
pub(crate) fn patch(file: &fs::File, sample: Sample, word: &str) {
    file.write_all_at(word.as_bytes(), sample.word_offset() as u64)
        .unwrap();
}

pub(crate) fn open_for_writing(path: impl AsRef<Path>) -> Result<fs::File, Errno> {
    (fs::File::options().write(true).open(path))
        .map_err(|error| Errno::from_io_error(&error).unwrap())
}

/// Fills `directory` with `count` scripts, named 0, 1 and so on, that print A's word.
pub(crate) fn many_scripts(directory: &str, count: usize) {
    for index in 0..count {
        write_executable(format!("{directory}/{index}"), &SCRIPT.saying(A));
    }
}

pub(crate) fn memfd(content: &[u8], seals: SealFlags) -> fs::File {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let memfd = fs::File::from(memfd_create("sample", flags).unwrap());
    memfd.write_all_at(content, 0).unwrap();
    fcntl_add_seals(&memfd, seals).unwrap();
    memfd
}

pub(crate) fn sealed_memfd(content: &[u8]) -> fs::File {
    memfd(
        content,
        SealFlags::GROW | SealFlags::SHRINK | SealFlags::WRITE | SealFlags::SEAL,
    )
}

pub(crate) fn path_of(file: &fs::File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// By another tool than binauth.
pub(crate) fn digest(path: &str) -> String {
    super::sh(&format!("sha256sum {path}"))[..64].into()
}
