//! Opens signed files, and those that hold keys, certificates and CRLs.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context, ensure};

use crate::{
    host::file::open_regular,
    policy::RawPath,
    signature::{self, Certificate, Crl, Examined, Fault, MAX_LEN, is_der},
    sources::{Skipped, classify, tree},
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

/// A file holds a CRL where only certificates can be used.
#[derive(Debug, thiserror::Error)]
#[error("{0} holds a CRL, which would have no effect here; hosts take it with `binauth trust add`")]
pub(crate) struct StrayCrl(RawPath);

pub(crate) fn certificates(paths: &[PathBuf]) -> anyhow::Result<Vec<Certificate>> {
    let mut all = Vec::new();
    for path in paths {
        let (certificates, crls) = certificates_with_crls(slice::from_ref(path))?;
        ensure!(crls.is_empty(), StrayCrl(path.as_path().into()));
        all.extend(certificates);
    }
    Ok(all)
}

/// Reads files that each hold a certificate, and the CRLs that are in them too.
pub(crate) fn certificates_with_crls(
    paths: &[PathBuf],
) -> anyhow::Result<(Vec<Certificate>, Vec<Crl>)> {
    let files = all(paths, "certificate", |file| {
        let certificates = Certificate::all_in(file)?;
        let crls = if is_der(file) {
            Vec::new()
        } else {
            Crl::all_in(file)?
        };
        Ok(if certificates.is_empty() {
            Vec::new()
        } else {
            vec![(certificates, crls)]
        })
    })?;
    let (certificates, crls): (Vec<_>, Vec<_>) = files.into_iter().unzip();
    Ok((certificates.concat(), crls.concat()))
}

pub(crate) fn crls(paths: &[PathBuf]) -> anyhow::Result<Vec<Crl>> {
    all(paths, "CRL", Crl::all_in)
}

/// Reads files that may hold either.
pub(crate) fn certificates_and_crls(
    paths: &[PathBuf],
) -> anyhow::Result<(Vec<Certificate>, Vec<Crl>)> {
    let files = all(paths, "certificate or CRL", |file| {
        let found = match (Certificate::all_in(file), Crl::all_in(file)) {
            (Ok(certificates), Ok(crls)) => (certificates, crls),
            // DER has no label, so it is tried as both.
            (Ok(certificates), Err(_)) if is_der(file) => (certificates, Vec::new()),
            (Err(_), Ok(crls)) if is_der(file) => (Vec::new(), crls),
            (_, Err(fault)) | (Err(fault), _) => return Err(fault),
        };
        Ok(Vec::from_iter(
            (found != Default::default()).then_some(found),
        ))
    })?;
    let (certificates, crls): (Vec<_>, Vec<_>) = files.into_iter().unzip();
    Ok((certificates.concat(), crls.concat()))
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

/// Whether a file that was found in a directory is code, or has a signature beside it.
pub(crate) fn is_worth_examining(path: &Path) -> bool {
    path.extension()
        .is_none_or(|extension| extension != DETACHED_EXTENSION)
        && (detached_path(path).exists() || !matches!(classify::file(path), Ok(None)))
}

/// The files that `paths` name and the code below them, without the detached signatures that a
/// shell pattern would have matched too.
pub(crate) fn candidates(paths: &[PathBuf]) -> (Vec<PathBuf>, Vec<Skipped>) {
    let (mut files, skipped) = tree::files(paths);
    let named = BTreeSet::from_iter(paths.iter().flat_map(fs::canonicalize));
    let signatures = BTreeSet::from_iter(files.iter().map(|path| detached_path(path)));
    files.retain(|path| {
        !signatures.contains(path) && (named.contains(path) || is_worth_examining(path))
    });
    (files, skipped)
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
