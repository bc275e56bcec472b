//! Reads the bundle that a command names.

use std::{fs::File, io, path::Path};

use anyhow::Context;
use binauth_policy::RawPath;
use binauth_trust::bundle::{self, Refusal};

use crate::cli::exit::Stop;

pub(super) fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    match path == Path::new("-") {
        true => bundle::read_limited(io::stdin().lock()),
        false => File::open(path).and_then(bundle::read_limited),
    }
    .with_context(|| format!("cannot read {}", RawPath::from(path)))
}

pub(super) fn declined(path: &Path) -> impl Fn(Refusal) -> Stop {
    move |refusal| Stop::Declined(format!("{}: {refusal}", RawPath::from(path)))
}
