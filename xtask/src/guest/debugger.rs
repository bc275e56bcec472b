//! Writes to a guest kernel's memory through QEMU's debugger, which ignores page protection.

use std::{
    io::{BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::qemu::escaped;

/// On a Unix socket of the guest's own. QEMU's default is a TCP port.
pub struct Debugger(PathBuf);

impl Debugger {
    pub fn in_directory(directory: &Path) -> Self {
        Self(directory.join("gdb"))
    }

    pub fn qemu_arguments(&self) -> [String; 4] {
        let socket = format!("socket,id=gdb,server=on,wait=off,path={}", escaped(&self.0));
        [
            "-chardev".into(),
            socket,
            "-gdb".into(),
            "chardev:gdb".into(),
        ]
    }

    /// Takes words of `ADDRESS=BYTES`, in hexadecimal. The guest stands still until all are written.
    pub fn write(&self, writes: &str) -> Result<()> {
        let stream = UnixStream::connect(&self.0)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let mut stream = BufReader::new(stream);
        let written = writes.split_whitespace().try_for_each(|write| {
            let (address, bytes) = write.split_once('=').context("no `=`")?;
            order(
                &mut stream,
                &format!("M{address},{:x}:{bytes}", bytes.len() / 2),
            )
        });
        written.and(order(&mut stream, "D"))
    }
}

/// A packet of GDB's remote protocol is `$TEXT#SUM`, and is acknowledged with `+`.
fn order(stream: &mut BufReader<UnixStream>, command: &str) -> Result<()> {
    let sum = command.bytes().fold(0u8, u8::wrapping_add);
    (stream.get_mut()).write_all(format!("${command}#{sum:02x}").as_bytes())?;
    loop {
        let mut reply = Vec::new();
        stream.skip_until(b'$')?;
        stream.read_until(b'#', &mut reply)?;
        stream.read_exact(&mut [0; 2])?;
        // Once the guest runs again, any byte would stop it.
        if command != "D" {
            stream.get_mut().write_all(b"+")?;
        }
        // Connecting stops the guest, and QEMU says so.
        if !reply.starts_with(b"T") {
            ensure!(reply == b"OK#", "{command}: {}", reply.escape_ascii());
            return Ok(());
        }
    }
}
