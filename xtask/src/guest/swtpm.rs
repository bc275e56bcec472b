//! An emulated TPM 2.0, whose state lasts in a directory.

use std::{
    fs,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Result, bail};

use super::machine::KilledOnDrop;
use crate::setup;

pub struct Swtpm {
    _process: KilledOnDrop,
    /// Not beside the state, where its path might be too long for a socket.
    socket: PathBuf,
}

impl Swtpm {
    /// Its socket takes TPM commands.
    pub fn standalone(state: &Path) -> Result<Self> {
        Self::start(
            state,
            &["--flags", "not-need-init,startup-clear", "--server"],
        )
    }

    /// Its socket is for QEMU, which powers it on.
    pub(super) fn for_qemu(state: &Path) -> Result<Self> {
        Self::start(state, &["--ctrl"])
    }

    fn start(state: &Path, arguments: &[&str]) -> Result<Self> {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        setup::apt_install(&["swtpm"])?;
        fs::create_dir_all(state)?;
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let socket = format!("swtpm-{}-{number}", std::process::id());
        let socket = std::env::temp_dir().join(socket);
        let mut process = Command::new("setpriv");
        (process.args(["--pdeathsig=KILL", "swtpm", "socket", "--tpm2"]))
            .args(["--tpmstate", "dir=.", "--log", "file=log"])
            .args(arguments)
            .arg(format!("type=unixio,path={}", socket.display()))
            .current_dir(state)
            .stdin(Stdio::null());
        let mut process = KilledOnDrop(process.spawn()?);
        while UnixStream::connect(&socket).is_err() {
            if let Some(status) = process.0.try_wait()? {
                bail!("swtpm: {status}");
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(Self {
            _process: process,
            socket,
        })
    }

    pub fn socket(&self) -> PathBuf {
        self.socket.clone()
    }

    pub(super) fn qemu_arguments(&self) -> [String; 6] {
        let socket = format!("socket,id=swtpm,path={}", self.socket.display());
        let device = "emulator,id=tpm,chardev=swtpm";
        [
            "-chardev",
            &socket,
            "-tpmdev",
            device,
            "-device",
            "tpm-crb,tpmdev=tpm",
        ]
        .map(String::from)
    }
}

impl Drop for Swtpm {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.socket);
    }
}
