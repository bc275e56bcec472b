//! QEMU's command line.

use std::{
    fs, iter,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use guest_tests::GUEST_MARK;

use super::{Kernel, Machine, emulator, initramfs, share};
use crate::{arch::Arch, cache};

const HEADLESS: [&str; 5] = [
    "-nodefaults",
    "-display",
    "none",
    "-no-reboot",
    "-no-user-config",
];
/// A busy host stalls its guests, which must not take that for a fault.
const COMMAND_LINE: &str = "root=/dev/vda ro panic=-1 oops=panic loglevel=5 \
    no_timer_check nowatchdog rcupdate.rcu_cpu_stall_suppress=1";

/// What differs between the architectures' machines.
struct Board {
    model: &'static str,
    console: &'static str,
    /// A processor that has the SHA instructions, and is quick to emulate.
    quick_cpu: &'static str,
}

fn board(arch: Arch) -> Board {
    match arch {
        Arch::Amd64 => Board {
            model: "pc",
            console: "console=ttyS0",
            // Without five-level page tables or "fast" string instructions: with the latter, the
            // guest copies and clears memory a byte at a time.
            quick_cpu: "max,la57=off,erms=off,fsrm=off,fzrm=off,fsrs=off,fsrc=off",
        },
        Arch::Arm64 => Board {
            model: "virt,gic-version=max",
            console: "console=ttyAMA0",
            quick_cpu: "neoverse-n1",
        },
    }
}

/// The guest has no network. Its first serial port goes to `console`, and its second is QEMU's own
/// terminal.
pub(super) fn command(
    machine: &Machine,
    disks: &[PathBuf],
    share: &Path,
    console: &Path,
) -> Result<Command> {
    let platform = machine.platform;
    let mut qemu = Command::new("setpriv");
    // No guest outlives the task that started it.
    qemu.arg("--pdeathsig=KILL")
        .args(emulator::invocation(platform.system.arch)?)
        .args(HEADLESS);
    add_processors(&mut qemu, machine)?;
    let storage = if platform.is_cloud() {
        add_nvme_storage(&mut qemu, disks, share)
    } else {
        add_virtio_storage(&mut qemu, disks, share)
    };
    let board = board(platform.system.arch);
    let command_line = [board.console, COMMAND_LINE, storage, GUEST_MARK].join(" ");
    qemu.args([
        "-machine",
        board.model,
        "-m",
        &machine.memory_mib.to_string(),
    ])
    .arg("-kernel")
    .arg(Kernel::of(platform)?.image())
    .arg("-initrd")
    .arg(initramfs::build(platform, &machine.modules)?)
    .arg("-append")
    .arg(format!("{command_line} {}", machine.command_line.join(" ")))
    .arg("-chardev")
    .arg(format!("file,id=console,path={}", escaped(console)))
    .args(["-chardev", "stdio,id=job,signal=off"])
    .args(["-serial", "chardev:console", "-serial", "chardev:job"])
    .args(&machine.qemu_arguments);
    Ok(qemu)
}

fn add_processors(qemu: &mut Command, machine: &Machine) -> Result<()> {
    let arch = machine.platform.system.arch;
    if machine.count_instructions {
        qemu.args(["-accel", "tcg", "-cpu", "max"])
            .args(["-icount", "shift=0,sleep=off"]);
    } else if arch == Arch::HOST && kvm_works(&Kernel::of(machine.platform)?.image())? {
        qemu.args(["-accel", "kvm", "-cpu", "host"]);
    } else {
        qemu.args(["-accel", "tcg,thread=multi", "-cpu", board(arch).quick_cpu]);
    }
    qemu.args(["-smp", &machine.cpus.to_string()]);
    Ok(())
}

/// Returns what the initramfs must be told.
fn add_virtio_storage(qemu: &mut Command, disks: &[PathBuf], share: &Path) -> &'static str {
    let share = escaped(share);
    qemu.arg("-virtfs").arg(format!(
        "local,mount_tag=share,security_model=none,path={share}"
    ));
    for disk in disks {
        qemu.arg("-drive")
            .arg(format!("if=virtio,format=qcow2,file={}", escaped(disk)));
    }
    "root_disk=/dev/vda"
}

/// Returns what the initramfs must be told.
fn add_nvme_storage(qemu: &mut Command, disks: &[PathBuf], share: &Path) -> &'static str {
    let share = share::disk(share);
    let disks = disks.iter().map(|disk| (disk, "qcow2"));
    qemu.args(["-device", "nvme,serial=guest"]);
    for (index, (disk, format)) in iter::once((&share, "raw")).chain(disks).enumerate() {
        let disk = escaped(disk);
        qemu.arg("-drive")
            .arg(format!(
                "if=none,id=disk{index},format={format},file={disk}"
            ))
            .args(["-device", &format!("nvme-ns,drive=disk{index}")]);
    }
    "share_disk=1 root_disk=2"
}

pub(super) fn escaped(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

/// /dev/kvm may open and still not work, so this boots a kernel as far as its missing root disk,
/// once for each boot of the host.
fn kvm_works(vmlinuz: &Path) -> Result<bool> {
    let host_boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let board = board(Arch::HOST);
    let probe = cache::entry("kvm", host_boot, |directory| {
        let output = Command::new("timeout")
            .args(["--signal=KILL", "10"])
            .args(emulator::invocation(Arch::HOST)?)
            .args(HEADLESS)
            .args([
                "-accel", "kvm", "-cpu", "host", "-m", "512", "-serial", "stdio",
            ])
            .args(["-machine", board.model, "-append"])
            .args([&format!("{} panic=-1", board.console), "-kernel"])
            .arg(vmlinuz)
            .output()?;
        Ok(fs::write(directory.join("console"), output.stdout)?)
    })?;
    let console = fs::read(probe.join("console"))?;
    Ok(String::from_utf8_lossy(&console).contains("Unable to mount root fs"))
}
