//! Changes a guest's kernel memory and registers through QEMU's debugger, which ignores page protection.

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

    /// Takes the words that [`guest_tests::WRITE_MEMORY`] describes. The guest stands still until
    /// all are written.
    pub fn write(&self, writes: &str) -> Result<()> {
        let stream = UnixStream::connect(&self.0)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let mut guest = Stopped(BufReader::new(stream));
        let written = writes.split_whitespace().try_for_each(|write| {
            match write.split_once('=').context("no `=`")? {
                ("wp", bit) => guest.set_write_protection(bit == "1"),
                ("lstar", words) => {
                    let (value, function) = words.split_once('@').context("no `@`")?;
                    guest.set_entry(u64::from_str_radix(value, 16)?, function)
                }
                (address, bytes) => guest.write(address, bytes),
            }
        });
        written.and(guest.order("D"))
    }
}

/// x86-64's registers, as QEMU numbers them.
const RAX: u8 = 0;
const RCX: u8 = 2;
const RDX: u8 = 3;
const RIP: u8 = 16;
const CR0: u8 = 27;

struct Stopped(BufReader<UnixStream>);

impl Stopped {
    fn write(&mut self, address: &str, bytes: &str) -> Result<()> {
        self.order(&format!("M{address},{:x}:{bytes}", bytes.len() / 2))
    }

    fn register(&mut self, number: u8) -> Result<u64> {
        Ok(u64::from_str_radix(&self.ask(&format!("p{number:x}"))?, 16)?.swap_bytes())
    }

    fn set_register(&mut self, number: u8, value: u64) -> Result<()> {
        self.order(&format!("P{number:x}={:016x}", value.swap_bytes()))
    }

    fn set_write_protection(&mut self, is_on: bool) -> Result<()> {
        let others = self.register(CR0)? & !(1 << 16);
        self.set_register(CR0, others | u64::from(is_on) << 16)
    }

    /// The debugger has no MSRs. So the guest runs up to `function`, and executes `wrmsr` there.
    fn set_entry(&mut self, value: u64, function: &str) -> Result<()> {
        const MSR_LSTAR: u64 = 0xc000_0082;
        const WRMSR: &str = "0f30";
        self.order(&format!("Z1,{function},1"))?;
        self.ask("c")?;
        self.order(&format!("z1,{function},1"))?;
        let code = self.ask(&format!("m{function},2"))?;
        let mut saved = vec![(RIP, self.register(RIP)?)];
        for (number, value) in [(RCX, MSR_LSTAR), (RAX, value), (RDX, value >> 32)] {
            saved.push((number, self.register(number)?));
            self.set_register(number, value)?;
        }
        self.write(function, WRMSR)?;
        self.ask("s")?;
        self.write(function, &code)?;
        (saved.into_iter()).try_for_each(|(number, value)| self.set_register(number, value))
    }

    fn order(&mut self, command: &str) -> Result<()> {
        let reply = self.ask(command)?;
        ensure!(reply == "OK", "{command}: {reply}");
        Ok(())
    }

    /// A packet of GDB's remote protocol is `$TEXT#SUM`, and is acknowledged with `+`.
    fn ask(&mut self, command: &str) -> Result<String> {
        let (stream, sum) = (&mut self.0, command.bytes().fold(0u8, u8::wrapping_add));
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
            // QEMU says so whenever the guest stops, which it also does on connecting.
            if !reply.starts_with(b"T") || matches!(command, "c" | "s") {
                reply.pop();
                return Ok(String::from_utf8(reply)?);
            }
        }
    }
}
