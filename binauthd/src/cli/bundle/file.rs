//! Reads the bundle that a command names.

use std::{fs::File, io, path::Path};

use anyhow::Context;
use binauth_host::files::read_at_most;
use binauth_policy::RawPath;
use binauth_trust::bundle::{self, Refusal};

use crate::cli::exit::Stop;

pub(super) fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let file = if path == "-" {
        read_at_most(io::stdin().lock(), bundle::MAX_LEN)
    } else {
        File::open(path).and_then(|file| read_at_most(file, bundle::MAX_LEN))
    };
    file.with_context(|| format!("cannot read {}", RawPath::from(path)))
}

pub(super) fn declined(path: &Path) -> impl Fn(Refusal) -> Stop {
    move |refusal| Stop::Declined(format!("{}: {refusal}", RawPath::from(path)))
}
