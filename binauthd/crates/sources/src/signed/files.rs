//! Opens signed files, and those that hold keys, certificates and CRLs.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context, ensure};
use binauth_host::{
    files::{read_at_most, read_small},
    inspect::open_regular,
    scan_file,
};
use binauth_policy::RawPath;
use binauth_trust::signature::{self, Certificate, Crl, Examined, Fault, MAX_LEN, is_der};

use crate::{Skipped, tree};

const DETACHED_EXTENSION: &str = "p7s";

/// A file holds a CRL where only certificates can be used.
#[derive(Debug, thiserror::Error)]
#[error("{0} holds a CRL, which would have no effect here; hosts take it with `binauth trust add`")]
pub struct StrayCrl(RawPath);

pub fn certificates(paths: &[PathBuf]) -> anyhow::Result<Vec<Certificate>> {
    let mut all = Vec::new();
    for path in paths {
        let (certificates, crls) = certificates_with_crls(slice::from_ref(path))?;
        ensure!(crls.is_empty(), StrayCrl(path.as_path().into()));
        all.extend(certificates);
    }
    Ok(all)
}

/// Reads files that each hold a certificate, and the CRLs that are in them too.
pub fn certificates_with_crls(paths: &[PathBuf]) -> anyhow::Result<(Vec<Certificate>, Vec<Crl>)> {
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

pub fn crls(paths: &[PathBuf]) -> anyhow::Result<Vec<Crl>> {
    all(paths, "CRL", Crl::all_in)
}

/// Reads files that may hold either.
pub fn certificates_and_crls(paths: &[PathBuf]) -> anyhow::Result<(Vec<Certificate>, Vec<Crl>)> {
    let files = all(paths, "certificate or CRL", |file| {
        let found = match (Certificate::all_in(file), Crl::all_in(file)) {
            (Ok(certificates), Ok(crls)) => (certificates, crls),
            // DER has no label, so it is tried as both.
            (Ok(certificates), Err(_)) if is_der(file) => (certificates, Vec::new()),
            (Err(_), Ok(crls)) if is_der(file) => (Vec::new(), crls),
            (_, Err(fault)) | (Err(fault), _) => return Err(fault),
        };
        Ok((found != Default::default())
            .then_some(found)
            .into_iter()
            .collect::<Vec<_>>())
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
        let found = parse(&read_small(path)?)
            .with_context(|| format!("cannot read a {what} from {shown}"))?;
        ensure!(!found.is_empty(), "{shown} holds no {what}");
        all.extend(found);
    }
    Ok(all)
}

/// Where the detached signature of `path` goes.
pub fn detached_path(path: &Path) -> PathBuf {
    path.with_added_extension(DETACHED_EXTENSION)
}

/// Whether a file that was found in a directory is code, or has a signature beside it.
pub fn is_worth_examining(path: &Path) -> bool {
    path.extension()
        .is_none_or(|extension| extension != DETACHED_EXTENSION)
        && (detached_path(path).exists() || !matches!(scan_file::kind_of(path), Ok(None)))
}

/// The files that `paths` name and the code below them, without the detached signatures that a
/// shell pattern would have matched too.
pub fn candidates(paths: &[PathBuf]) -> (Vec<PathBuf>, Vec<Skipped>) {
    let (mut files, skipped) = tree::files(paths);
    let named: BTreeSet<_> = paths.iter().flat_map(fs::canonicalize).collect();
    let signatures: BTreeSet<_> = files.iter().map(|path| detached_path(path)).collect();
    files.retain(|path| {
        !signatures.contains(path) && (named.contains(path) || is_worth_examining(path))
    });
    (files, skipped)
}

/// An open file and its detached signature, neither yet parsed.
pub struct SignedFile {
    pub file: File,
    pub detached: Option<Vec<u8>>,
}

impl SignedFile {
    /// Opens the file that `path` leads to, and the detached signature beside it if there is one.
    pub fn open(path: &Path) -> io::Result<Self> {
        use io::ErrorKind::{InvalidFilename, NotFound};

        let path = fs::canonicalize(path)?;
        let detached = match open_regular(&detached_path(&path))
            .and_then(|file| read_at_most(file, MAX_LEN))
        {
            Ok(bytes) => Some(bytes),
            Err(error) if matches!(error.kind(), NotFound | InvalidFilename) => None,
            Err(error) => return Err(io::Error::other(format!("its .p7s file: {error}"))),
        };
        let file = open_regular(&path)?;
        Ok(Self { file, detached })
    }

    pub fn examine(&self, known: &[Certificate]) -> io::Result<Result<Examined, Fault>> {
        match signature::examine(&self.file, self.detached.as_deref(), known) {
            Ok(examined) => Ok(Ok(examined)),
            Err(signature::Error::Fault(fault)) => Ok(Err(fault)),
            Err(signature::Error::Io(error)) => Err(error),
        }
    }
}
