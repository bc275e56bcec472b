//! The processors' own settings, which BPF cannot read. A thread goes to each CPU, and looks there.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
    process::Command,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::{
    report::{Area, Blind, Examined, Kind, Seen, Subject, Suspicion},
    view::View,
};
use crate::sys::read_only_page::ReadOnlyPage;

const MSR_LSTAR: u64 = 0xc000_0082;
const XEN_PARAVIRTUAL: u32 = 1;
/// A real-time task can keep the thread off a CPU for ever.
const PATIENCE: Duration = Duration::from_secs(10);

/// What one CPU was like.
struct Reading {
    /// Twice, as KVM leaves a guest's value there until the next return to user mode.
    entry: Seen<[u64; 2]>,
    ignores_write_protection: bool,
}

pub(super) struct Registers {
    /// Why `MSR_LSTAR` says nothing on this machine.
    entry: Seen<()>,
    /// A round of the CPUs that has not ended in time.
    overdue: Option<Receiver<io::Result<Vec<Reading>>>>,
}

impl Registers {
    /// Loads the kernel's driver for MSRs, unless the administrator has blacklisted it.
    pub(super) fn new() -> Self {
        let entry = if !cfg!(target_arch = "x86_64") {
            Err(Blind::because("only the kernel can read that register"))
        } else if has_fred() {
            Err(Blind::because("with FRED, the processor does not use it"))
        } else {
            Ok(())
        };
        if entry.is_ok() && !Path::new("/dev/cpu/0/msr").exists() {
            // A failure shows when the register is read.
            let _ = Command::new("modprobe").args(["-bq", "msr"]).output();
        }
        let overdue = None;
        Self { entry, overdue }
    }

    pub(super) fn check(&mut self, view: View<'_>) -> Vec<(Area, Seen<Examined>)> {
        let online = || view.variable::<u32>("__num_online_cpus");
        let (before, readings) = (online(), self.read());
        let entry = readings.as_deref().map_err(Blind::clone);
        let protection = entry.clone().map(judge_protection);
        let entry = entry.and_then(|readings| judge_entry(view, readings));
        let hidden = Blind::because("only the kernel can read those bits");
        let mut seen = vec![
            (Area::SystemCallEntry, entry),
            (Area::WriteProtection, protection),
            (Area::SmepSmap, Err(hidden)),
        ];
        if let (Ok(readings), Ok(before), Ok(after)) = (readings, before, online())
            && readings.len() < before.min(after) as usize
        {
            let why = Blind::because("binauthd may not run on some of the CPUs");
            let areas = [Area::SystemCallEntry, Area::WriteProtection];
            seen.extend(areas.map(|area| (area, Err(why.clone()))));
        }
        seen
    }

    fn read(&mut self) -> Seen<Vec<Reading>> {
        let stuck = || Blind::because("a CPU has had no time for binauthd");
        (self.overdue).take_if(|round| !matches!(round.try_recv(), Err(mpsc::TryRecvError::Empty)));
        if self.overdue.is_some() {
            return Err(stuck());
        }
        let ((done, round), entry) = (mpsc::channel(), self.entry.clone());
        let thread = thread::Builder::new().name("kernel-cpus".into());
        (thread.spawn(move || done.send(visit_cpus(&entry)))).map_err(Blind::because)?;
        match round.recv_timeout(PATIENCE) {
            Ok(readings) => readings.map_err(Blind::because),
            Err(RecvTimeoutError::Disconnected) => Err(Blind::Busy),
            Err(RecvTimeoutError::Timeout) => {
                self.overdue = Some(round);
                Err(stuck())
            }
        }
    }
}

/// Every CPU has the same flags.
fn has_fred() -> bool {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let flags = info.lines().find(|line| line.starts_with("flags"));
    flags.is_some_and(|flags| flags.split(' ').any(|flag| flag == "fred"))
}

/// Keeps off the CPUs that were set apart from the daemon, since their work must not be disturbed.
fn visit_cpus(entry: &Seen<()>) -> io::Result<Vec<Reading>> {
    let (page, allowed) = (ReadOnlyPage::new()?, sched_getaffinity(None)?);
    let mut readings = Vec::new();
    for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)) {
        let mut only = CpuSet::new();
        only.set(cpu);
        // It may have gone offline.
        if sched_setaffinity(None, &only).is_ok() {
            readings.push(Reading {
                entry: entry.clone().and_then(|()| read_entry(cpu)),
                ignores_write_protection: page.kernel_can_write()?,
            });
        }
    }
    Ok(readings)
}

fn read_entry(cpu: usize) -> Seen<[u64; 2]> {
    let read = |device: File| {
        let mut values = [[0; 8]; 2];
        (values.iter_mut()).try_for_each(|value| device.read_exact_at(value, MSR_LSTAR))?;
        Ok(values.map(u64::from_le_bytes))
    };
    let path = format!("/dev/cpu/{cpu}/msr");
    (File::open(&path).and_then(read)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Blind::because("the module `msr` is not loaded"),
        _ => Blind::Because(format!("{path}: {error}")),
    })
}

fn suspect(kind: Kind, register: &'static str, detail: &'static str, value: u64) -> Suspicion {
    Suspicion {
        subject: Subject::Register(register),
        ..Suspicion::at(kind, value, detail, value)
    }
}

fn judge_entry(view: View<'_>, readings: &[Reading]) -> Seen<Examined> {
    if view.variable("xen_domain_type") == Ok(XEN_PARAVIRTUAL) {
        return Err(Blind::because("that register is Xen's own"));
    }
    let values = readings.iter().map(|reading| reading.entry.clone());
    let values = values.collect::<Seen<Vec<_>>>()?;
    let expected = view.get("entry_SYSCALL_64")?;
    let wrong = values.iter().find(|values| !values.contains(&expected));
    let detail = "does not lead to the kernel's entry for system calls";
    let wrong = wrong.map(|&[value, _]| suspect(Kind::SystemCallEntry, "MSR_LSTAR", detail, value));
    Ok((8 * values.len() as u64, Vec::from_iter(wrong)))
}

fn judge_protection(readings: &[Reading]) -> Examined {
    let is_off = readings.iter().any(|it| it.ignores_write_protection);
    let detail = "is off: the kernel can write to read-only memory";
    let off = is_off.then(|| suspect(Kind::WriteProtection, "CR0.WP", detail, 0));
    (readings.len() as u64, Vec::from_iter(off))
}
