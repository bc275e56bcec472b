//! Opens signed files, and those that hold keys, certificates and CRLs.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};

use crate::{
    host::file::open_regular,
    policy::RawPath,
    signature::{self, Certificate, Crl, Examined, Fault, MAX_LEN},
};

const DETACHED_EXTENSION: &str = "p7s";

/// Reads a small file, which may be a pipe.
pub(crate) fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    (File::open(path).and_then(read_small))
        .with_context(|| format!("cannot read {}", RawPath::from(path)))
}

fn read_small(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(MAX_LEN + 1).read_to_end(&mut bytes)? as u64 > MAX_LEN {
        return Err(io::Error::other(format!(
            "larger than {} MiB",
            MAX_LEN >> 20
        )));
    }
    Ok(bytes)
}

pub(crate) fn certificates(paths: &[PathBuf]) -> anyhow::Result<Vec<Certificate>> {
    all(paths, "certificate", Certificate::all_in)
}

pub(crate) fn crls(paths: &[PathBuf]) -> anyhow::Result<Vec<Crl>> {
    all(paths, "CRL", Crl::all_in)
}

fn all<T>(
    paths: &[PathBuf],
    what: &str,
    parse: fn(&[u8]) -> Result<Vec<T>, Fault>,
) -> anyhow::Result<Vec<T>> {
    let mut all = Vec::new();
    for path in paths {
        let shown = RawPath::from(path.as_path());
        let found =
            parse(&read(path)?).with_context(|| format!("cannot read a {what} from {shown}"))?;
        ensure!(!found.is_empty(), "{shown} holds no {what}");
        all.extend(found);
    }
    Ok(all)
}

/// Where the detached signature of `path` goes.
pub(crate) fn detached_path(path: &Path) -> PathBuf {
    path.with_added_extension(DETACHED_EXTENSION)
}

/// An open file and its detached signature, neither yet parsed.
pub(crate) struct SignedFile {
    pub(crate) file: File,
    pub(crate) detached: Option<Vec<u8>>,
}

impl SignedFile {
    /// Opens the file that `path` leads to, and the detached signature beside it if there is one.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        use io::ErrorKind::{InvalidFilename, NotFound};

        let path = fs::canonicalize(path)?;
        let detached = match open_regular(&detached_path(&path)).and_then(read_small) {
            Ok(bytes) => Some(bytes),
            Err(error) if matches!(error.kind(), NotFound | InvalidFilename) => None,
            Err(error) => return Err(io::Error::other(format!("its .p7s file: {error}"))),
        };
        let file = open_regular(&path)?;
        Ok(Self { file, detached })
    }

    pub(crate) fn examine(&self, known: &[Certificate]) -> io::Result<Result<Examined, Fault>> {
        match signature::examine(&self.file, self.detached.as_deref(), known) {
            Ok(examined) => Ok(Ok(examined)),
            Err(signature::Error::Fault(fault)) => Ok(Err(fault)),
            Err(signature::Error::Io(error)) => Err(error),
        }
    }
}
