//! Running the suites of tests/guest, each in its own guest.

use std::{
    collections::{HashMap, hash_map::Entry},
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use guest_tests::{
    Boot, FAILED, PASSED, REPLACE_SERVED_FILE, RUNNER, Suite, WRITE_MEMORY, WRITTEN,
};

use super::{
    Options, Tally,
    plan::{self, Plan},
};
use crate::{
    arch::Arch,
    archive::Archive,
    cargo, fixture,
    guest::{Debugger, Ending, Guest, Kernel, Machine},
    package,
    platform::Platform,
    process::Run,
};

pub(super) fn run(plan: &Plan, options: &Options, tally: &mut Tally) -> Result<()> {
    if plan.runs.is_empty() {
        return Ok(());
    }
    let mut builds = HashMap::new();
    for (_, platform) in &plan.runs {
        let arch = platform.system.arch;
        if let Entry::Vacant(entry) = builds.entry(arch) {
            entry.insert(Build {
                runner: cargo::build_static("guest-tests", arch)?.join("runner"),
                deb: options.deb.clone().map_or_else(|| package::deb(arch), Ok)?,
            });
        }
    }
    let session = Session {
        builds,
        tally: Mutex::new(tally),
    };
    let queue = Mutex::new(plan.runs.iter());
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..options.jobs {
            scope.spawn(|| {
                while let Some((suite, platform)) = next() {
                    session.run_suite(suite, *platform);
                }
            });
        }
    });
    Ok(())
}

/// What the guests of one architecture are given.
struct Build {
    runner: PathBuf,
    deb: PathBuf,
}

struct Session<'a> {
    builds: HashMap<Arch, Build>,
    tally: Mutex<&'a mut Tally>,
}

impl Session<'_> {
    fn run_suite(&self, suite: &Suite, platform: Platform) {
        let (start, mut reported) = (Instant::now(), 0);
        let mut report = |test: &str, passed, remark: &str| {
            reported += 1;
            let name = format!("[{platform}] {}::{test}", suite.name);
            self.tally.lock().unwrap().record(&name, passed, remark);
        };
        let result = self.guest_for(suite, platform).and_then(|mut guest| {
            (suite.boots.iter())
                .try_for_each(|boot| run_boot(&mut guest, suite, boot, platform, &mut report))
        });
        if let Err(error) = result {
            let mut tally = self.tally.lock().unwrap();
            let name = format!("[{platform}] {}", suite.name);
            tally.record(&name, false, &format!(": {error:#}"));
            for test in suite
                .boots
                .iter()
                .flat_map(|boot| &boot.tests)
                .skip(reported)
            {
                tally.record(&format!("{name}::{}", test.name), false, " (no result)");
            }
        }
        let seconds = start.elapsed().as_secs();
        let release = Kernel::of(platform).map_or("no kernel".into(), |kernel| kernel.release);
        println!(
            "suite [{platform}] {} took {seconds} s on {release}",
            suite.name
        );
    }

    fn guest_for(&self, suite: &Suite, platform: Platform) -> Result<Guest> {
        let system = platform.system;
        let build = &self.builds[&system.arch];
        let mut disk = plan::image(suite).build(system)?;
        if !suite.bare {
            disk = disk.enforcing(&build.deb)?;
        }
        let mut guest = Guest::new(&format!("{}-{platform}", suite.name), &disk)?;
        guest.share_package(&build.deb)?;
        fs::copy(&build.runner, guest.share().join("runner"))?;
        if !suite.downloads.is_empty() {
            copy_directory(
                &Archive::of(system).download(&suite.downloads)?,
                &guest.share().join("debs"),
            )?;
        }
        if let Some(name) = &suite.fixture {
            copy_directory(&fixture::build(name, platform)?.join("."), &guest.share())?;
        }
        if suite.oci {
            fs::copy(package::oci()?, guest.share().join("binauth.oci.tar"))?;
        }
        if suite.rpm {
            fs::copy(
                package::rpm(system.arch)?,
                guest.share().join("binauth.rpm"),
            )?;
        }
        for &mib in &suite.disks_mib {
            guest.add_disk(mib)?;
        }
        Ok(guest)
    }
}

fn copy_directory(from: &Path, to: &Path) -> Result<()> {
    Command::new("cp").arg("--recursive").args([from, to]).run()
}

fn run_boot(
    guest: &mut Guest,
    suite: &Suite,
    boot: &Boot,
    platform: Platform,
    report: &mut impl FnMut(&str, bool, &str),
) -> Result<()> {
    let platform = match &boot.series {
        Some(series) => platform
            .with_series(series)
            .with_context(|| format!("no Linux {series} beside {platform}"))?,
        None => platform,
    };
    let mut machine = Machine {
        modules: boot.modules.clone(),
        tpm: boot.tpm,
        ..Machine::quick(platform)
    };
    machine.cpus = boot.cpus.unwrap_or(machine.cpus);
    machine.command_line.push(boot.command_line.clone());
    // QEMU takes the last one given.
    for (is_own, option, name) in [
        (boot.own_kernel, "-kernel", "vmlinuz"),
        (boot.own_initramfs, "-initrd", "initrd.img"),
    ] {
        if is_own {
            let file = guest.share().join(name).display().to_string();
            machine.qemu_arguments.extend([option.into(), file]);
        }
    }
    let debugger = Debugger::in_directory(guest.logs());
    if boot.debugger {
        machine.qemu_arguments.extend(debugger.qemu_arguments());
    }
    let names: Vec<_> = boot.tests.iter().map(|test| test.name.as_str()).collect();
    // Enrolling fails in a boot that has no daemon, where the runner needs no record.
    let script = format!(
        "if [ ! -e {RUNNER}.enrolled ]; then
            cp /share/runner {RUNNER}
            if binauth enroll {RUNNER} >/dev/null 2>&1; then touch {RUNNER}.enrolled; fi
            sync
        fi
        exec {RUNNER} run {} {}",
        suite.name,
        names.join(" ")
    );

    let (logs, share) = (guest.logs().to_owned(), guest.share());
    let (mut output, mut results, mut since) = (String::new(), 0, Instant::now());
    let ending = guest.boot(&machine, &script, |line| {
        if line == REPLACE_SERVED_FILE
            && let Err(error) = fs::copy(share.join("replacement"), share.join("served"))
        {
            eprintln!("cannot replace the served file: {error}");
        }
        if let Some(writes) = line.strip_prefix(WRITE_MEMORY) {
            let written = debugger.write(writes);
            if let Err(error) = written.and_then(|()| Ok(fs::write(share.join(WRITTEN), "")?)) {
                eprintln!("cannot write to the guest's memory: {error:#}");
            }
        }
        let seconds = since.elapsed().as_secs_f32();
        if let Some(test) = line.strip_prefix(PASSED) {
            report(test, true, &format!(" ({seconds:.1} s)"));
        } else if let Some(test) = line.strip_prefix(FAILED) {
            report(
                test,
                false,
                &format!(" (logs in {})\n{output}", logs.display()),
            );
        } else {
            return output.extend(["    ", line, "\n"]);
        }
        (output, results, since) = (String::new(), results + 1, Instant::now());
    });
    if let (Some(message), Some(last)) = (&boot.panic, names.last())
        && results + 1 == names.len()
        && guest
            .console()?
            .contains(&format!("Kernel panic - not syncing: {message}"))
    {
        report(last, true, "");
        return Ok(());
    }
    let ending = ending?;
    ensure!(
        matches!(ending, Ending::Exited(0) | Ending::PowerCut) && results == names.len(),
        "the runner ended early, {ending:?}; see {}\n{output}",
        logs.display()
    );
    Ok(())
}
