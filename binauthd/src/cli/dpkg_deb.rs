//! Stands in for `dpkg-deb` under apt, to hand dpkg the data that the hook has decompressed.

use std::{env, ffi::OsString, io, os::unix::process::CommandExt, path::Path, process::Command};

use anyhow::Context;
use binauth_policy::paths;
use binauth_sources::transaction::Spool;

use super::exit::Outcome;

const GENUINE: &str = "/usr/bin/dpkg-deb";

/// Whether this program was started through its link in [`paths::STAND_INS`].
pub(super) fn is_called() -> bool {
    env::args_os()
        .next()
        .is_some_and(|name| Path::new(&name).ends_with("dpkg-deb"))
}

pub(super) fn run() -> anyhow::Result<Outcome> {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    if let [action, package] = &arguments[..]
        && action == "--fsys-tarfile"
        && let Ok(mut data) = Spool::take(paths::SPOOL.as_ref(), package.as_ref())
    {
        // Not `Stdout`, which would look for the ends of lines.
        let mut out = std::fs::File::from(rustix::io::dup(io::stdout())?);
        io::copy(&mut data, &mut out).context("cannot pass the package's data to dpkg")?;
        return Ok(Outcome::Success);
    }
    let error = Command::new(GENUINE).args(arguments).exec();
    Err(error).with_context(|| format!("cannot run {GENUINE}"))
}
