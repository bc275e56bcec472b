//! Opens a bundle's file, which may be gzipped.

use std::{io, time::Duration};

use binauth_host::child::{self, Child, Parent};
use binauth_trust::bundle::{self, Envelope, Refusal};

const GZIP: &[u8] = b"\x1f\x8b";
const TIMEOUT: Duration = Duration::from_secs(600);

/// Nothing has been verified yet, so an unprivileged child decompresses it.
pub fn open(parent: Parent, file: &[u8]) -> io::Result<Result<Envelope, Refusal>> {
    if !file.starts_with(GZIP) {
        return Ok(Envelope::open(file));
    }
    let mut child = Child::spawn(parent.command("gunzip"), child::input(file)?, Some(TIMEOUT))?;
    Ok(match child.receive(bundle::MAX_LEN + 1024)? {
        (None, text) => Envelope::open(&text),
        (Some(fault), _) => Err(Refusal::Malformed(fault)),
    })
}
