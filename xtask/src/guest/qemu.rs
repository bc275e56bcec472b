//! QEMU's command line.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use guest_tests::GUEST_MARK;

use super::{Kernel, Machine, emulator, initramfs};
use crate::{arch::Arch, cache};

const HEADLESS: [&str; 5] = [
    "-nodefaults",
    "-display",
    "none",
    "-no-reboot",
    "-no-user-config",
];
/// A busy host stalls its guests, which must not take that for a fault.
const COMMAND_LINE: &str = "console=ttyS0 root=/dev/vda ro panic=-1 oops=panic loglevel=5 \
    no_timer_check nowatchdog rcupdate.rcu_cpu_stall_suppress=1";
/// Without five-level page tables or "fast" string instructions, both slow to emulate: with the
/// latter, the guest copies and clears memory a byte at a time.
const QUICK_CPU: &str = "max,la57=off,erms=off,fsrm=off,fzrm=off,fsrs=off,fsrc=off";

/// The guest has no network. Its ttyS0 goes to `console`, and its ttyS1 is QEMU's own terminal.
pub(super) fn command(
    machine: &Machine,
    disks: &[PathBuf],
    share: &Path,
    console: &Path,
) -> Result<Command> {
    let arch = machine.platform.system.arch;
    let vmlinuz = Kernel::of(machine.platform)?.image();
    let mut qemu = Command::new("setpriv");
    // No guest outlives the task that started it.
    qemu.arg("--pdeathsig=KILL")
        .args(emulator::invocation(arch)?)
        .args(HEADLESS);
    if machine.count_instructions {
        qemu.args([
            "-accel",
            "tcg",
            "-cpu",
            "max",
            "-icount",
            "shift=0,sleep=off",
        ]);
    } else if kvm_works(&vmlinuz)? {
        qemu.args(["-accel", "kvm", "-cpu", "host"]);
    } else {
        qemu.args(["-accel", "tcg,thread=multi", "-cpu", QUICK_CPU]);
    }
    qemu.args([
        "-smp",
        &machine.cpus.to_string(),
        "-m",
        &machine.memory_mib.to_string(),
    ])
    .arg("-kernel")
    .arg(vmlinuz)
    .arg("-initrd")
    .arg(initramfs::build(machine.platform, &machine.modules)?)
    .arg("-append")
    .arg(format!(
        "{COMMAND_LINE} {GUEST_MARK} {}",
        machine.command_line.join(" ")
    ))
    .args([
        "-chardev",
        &format!("file,id=console,path={}", escaped(console)),
    ])
    .args(["-chardev", "stdio,id=job,signal=off"])
    .args([
        "-serial",
        "chardev:console",
        "-serial",
        "chardev:job",
        "-virtfs",
    ])
    .arg(format!(
        "local,mount_tag=share,security_model=none,path={}",
        escaped(share)
    ));
    for disk in disks {
        qemu.arg("-drive").arg(format!(
            "if=virtio,format=qcow2,cache=writeback,file={}",
            escaped(disk)
        ));
    }
    qemu.args(&machine.qemu_arguments);
    Ok(qemu)
}

fn escaped(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

/// /dev/kvm may open and still not work, so this boots a kernel as far as its missing root disk,
/// once for each boot of the host.
fn kvm_works(vmlinuz: &Path) -> Result<bool> {
    let host_boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let probe = cache::entry("kvm", host_boot, |directory| {
        let output = Command::new("timeout")
            .args(["--signal=KILL", "10"])
            .args(emulator::invocation(Arch::HOST)?)
            .args(HEADLESS)
            .args([
                "-accel", "kvm", "-cpu", "host", "-m", "512", "-serial", "stdio",
            ])
            .args(["-append", "console=ttyS0 panic=-1", "-kernel"])
            .arg(vmlinuz)
            .output()?;
        Ok(fs::write(directory.join("console"), output.stdout)?)
    })?;
    let console = fs::read(probe.join("console"))?;
    Ok(String::from_utf8_lossy(&console).contains("Unable to mount root fs"))
}
