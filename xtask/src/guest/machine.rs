//! A guest: a sequence of boots on one throwaway disk, each of which runs one shell script.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use guest_tests::POWER_CUT;

use super::{Disk, Swtpm, qemu, share};
use crate::{cache, platform::Platform, process::Run, target};

/// The hardware and kernel of one boot.
#[derive(Clone, Debug)]
pub struct Machine {
    pub platform: Platform,
    pub cpus: u32,
    pub memory_mib: u32,
    /// Added to the kernel's command line.
    pub command_line: Vec<String>,
    /// Loaded by the initramfs. The guest has no others.
    pub modules: Vec<String>,
    /// Makes the clock count instructions, at 1 ns each. Use it with one CPU.
    pub count_instructions: bool,
    /// Attaches the guest's TPM 2.0, which keeps its state from boot to boot.
    pub tpm: bool,
    pub qemu_arguments: Vec<String>,
    pub time_limit: Duration,
}

impl Machine {
    /// The kernel as Debian configures it.
    pub fn new(platform: Platform) -> Self {
        Self {
            platform,
            cpus: 2,
            memory_mib: 2048,
            command_line: Vec::new(),
            modules: Vec::new(),
            count_instructions: false,
            tpm: false,
            qemu_arguments: Vec::new(),
            time_limit: Duration::from_secs(30 * 60),
        }
    }

    /// Without work that is slow to emulate and matters only to a benchmark. It has one CPU:
    /// when QEMU 7.2 emulates two, one may run a stale breakpoint while the other patches the
    /// kernel's code, as attaching a hook does, and the guest dies with "Oops: int3".
    pub fn quick(platform: Platform) -> Self {
        // Without high-resolution timers Linux 7 switches tasks less often, which is costly here.
        let command_line =
            vec!["mitigations=off cryptomgr.notests init_on_alloc=0 highres=off".to_owned()];
        Self {
            cpus: 1,
            command_line,
            ..Self::new(platform)
        }
    }
}

/// How a boot ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The script exited with this code, and the guest shut down cleanly.
    Exited(u8),
    /// The script printed [`POWER_CUT`], so QEMU was killed.
    PowerCut,
}

/// Lives in `target/guest/NAME`. The logs stay there; the disks go when this is dropped.
pub struct Guest {
    directory: PathBuf,
    disks: Vec<PathBuf>,
    boots: u32,
    tpm: Option<Swtpm>,
    _lock: File,
}

impl Guest {
    pub fn new(name: &str, start: &Disk) -> Result<Self> {
        let directory = target().join("guest").join(name);
        let lock = cache::lock(&directory)?;
        let directory = cache::empty_directory(directory)?;
        fs::create_dir(directory.join("share"))?;
        let overlay = directory.join("vda.qcow2");
        start.create_overlay(&overlay)?;
        Ok(Self {
            directory,
            disks: vec![overlay],
            boots: 0,
            tpm: None,
            _lock: lock,
        })
    }

    pub fn logs(&self) -> &Path {
        &self.directory
    }

    /// What the kernel printed in the latest boot.
    pub fn console(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.log("console"))?).into())
    }

    /// The directory that the guest has at /share, over 9p. binauth does not trust 9p: copy a
    /// program to the root disk and enrol it there.
    pub fn share(&self) -> PathBuf {
        self.directory.join("share")
    }

    /// Offers the package as /share/binauth.deb.
    pub fn share_package(&self, deb: &Path) -> Result<()> {
        fs::copy(deb, self.share().join("binauth.deb"))?;
        Ok(())
    }

    /// Adds a blank disk: /dev/vdb, then /dev/vdc and so on.
    pub fn add_disk(&mut self, mib: u32) -> Result<()> {
        let disk = self
            .directory
            .join(format!("extra-{}.qcow2", self.disks.len()));
        (Command::new("qemu-img").args(["create", "-q", "-f", "qcow2"]))
            .arg(&disk)
            .arg(format!("{mib}M"))
            .run()?;
        self.disks.push(disk);
        Ok(())
    }

    pub(super) fn overlay(&self) -> &Path {
        &self.disks[0]
    }

    /// Boots, runs `script`, which must succeed, and returns what it printed.
    pub fn run(&mut self, machine: &Machine, script: &str) -> Result<String> {
        let mut output = String::new();
        let ending = self.boot(machine, script, |line| output.extend([line, "\n"]));
        match ending.with_context(|| output.clone())? {
            Ending::Exited(0) => Ok(output),
            ending => bail!("{ending:?}; see {}\n{output}", self.directory.display()),
        }
    }

    /// Boots and runs `script` as root under `sh -e`, passing on each line that it prints.
    pub fn boot(
        &mut self,
        machine: &Machine,
        script: &str,
        mut on_line: impl FnMut(&str),
    ) -> Result<Ending> {
        let mut command = self.next_boot(machine, script)?;
        let mut log = File::create(self.log("output"))?;
        let mut qemu = KilledOnDrop(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .spawn()?,
        );
        let output = BufReader::new(qemu.0.stdout.take().context("QEMU has no output")?);
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            (output.split(b'\n').map_while(Result::ok)).try_for_each(|line| sender.send(line))
        });

        let deadline = Instant::now() + machine.time_limit;
        loop {
            let line = match lines.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                Ok(line) => line,
                Err(RecvTimeoutError::Disconnected) => return self.ending(machine),
                Err(RecvTimeoutError::Timeout) => bail!(
                    "the guest ran for more than {:?}; see {}",
                    machine.time_limit,
                    self.log("console").display()
                ),
            };
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_end_matches('\r');
            writeln!(log, "{line}")?;
            if line == POWER_CUT {
                // The guest's page cache is lost, with the blocks that it wrote to new places on
                // the disk and did not flush.
                return Ok(Ending::PowerCut);
            }
            on_line(line);
        }
    }

    /// Boots and runs `script` with this terminal as the guest's $JOB_TERMINAL, with no time limit.
    pub fn interact(&mut self, machine: &Machine, script: &str) -> Result<Ending> {
        let status = self.next_boot(machine, script)?.status()?;
        ensure!(status.success(), "QEMU: {status}");
        self.ending(machine)
    }

    fn next_boot(&mut self, machine: &Machine, script: &str) -> Result<Command> {
        self.boots += 1;
        let job = cache::empty_directory(self.share().join("job"))?;
        fs::write(job.join("script"), script)?;
        // So that the journal is among the logs however the boot ends.
        File::create(self.log("journal"))?;
        fs::hard_link(self.log("journal"), job.join("journal"))?;
        if machine.platform.is_cloud() {
            share::pack(&self.share())?;
        }
        let mut qemu = qemu::command(machine, &self.disks, &self.share(), &self.log("console"))?;
        // The last boot's emulator must let go of the state first.
        self.tpm = None;
        if machine.tpm {
            let tpm = Swtpm::for_qemu(&self.directory.join("tpm"))?;
            qemu.args(self.tpm.insert(tpm).qemu_arguments());
        }
        Ok(qemu)
    }

    fn ending(&self, machine: &Machine) -> Result<Ending> {
        if machine.platform.is_cloud() {
            share::fetch_results(&self.share())?;
        }
        let status = fs::read_to_string(self.share().join("job/status")).with_context(|| {
            format!(
                "the guest stopped early; see {}",
                self.log("console").display()
            )
        })?;
        Ok(Ending::Exited(status.trim().parse()?))
    }

    fn log(&self, kind: &str) -> PathBuf {
        self.directory
            .join(format!("boot-{}.{kind}.log", self.boots))
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        for disk in &self.disks {
            let _ = fs::remove_file(disk);
        }
    }
}

pub(super) struct KilledOnDrop(pub(super) Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
