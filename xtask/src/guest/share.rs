//! The shared directory as a disk, for kernels without 9p. The guest gets a copy, and only the
//! results of its job come back.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::process::Run;

pub(super) fn disk(share: &Path) -> PathBuf {
    share.with_extension("img")
}

pub(super) fn pack(share: &Path) -> Result<()> {
    fs::File::create(disk(share))?.set_len(2 << 30)?;
    Command::new("/sbin/mke2fs")
        .args(["-q", "-t", "ext4", "-d"])
        .args([share, &disk(share)])
        .run()
}

pub(super) fn fetch_results(share: &Path) -> Result<()> {
    for name in ["job/journal", "job/status"] {
        // debugfs succeeds even when the file is absent.
        Command::new("/sbin/debugfs")
            .args(["-R", &format!("dump {name} {name}")])
            .arg(disk(share))
            .current_dir(share)
            .output()?;
    }
    Ok(fs::remove_file(disk(share))?)
}
