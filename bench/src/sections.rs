//! The guests that the benchmark boots.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::Result;
use xtask::{
    cargo, fixture,
    guest::{Guest, Image, Machine},
    platform::Platform,
    process::Run,
};

const COMMON: &str = include_str!("../guest/common.sh");
const WARM: &str = include_str!("../guest/warm.sh");
const SERVICE: &str = include_str!("../guest/service.sh");
const PACKAGES: &str = include_str!("../guest/packages.sh");
const INSTALLER: &str = include_str!("../guest/installer.sh");
const CONTENTION: &str = include_str!("../guest/contention.sh");
const CONTAINERS: &str = include_str!("../guest/containers.sh");
const FLEET: &str = include_str!("../guest/fleet.sh");
const SCALE: &str = include_str!("../guest/scale.sh");

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Section {
    /// Warm overhead, in instructions
    Instructions,
    /// The same work, by the wall clock
    Wall,
    /// Two CPUs that run the same programs
    Contention,
    /// Boot, hit rate, first runs, enrolment and idling
    Service,
    /// 5,000 to 500,000 records
    Scale,
    /// An install of 50 packages
    Packages,
    /// The same install, by the wall clock on two CPUs
    PackagesWall,
    /// pip, under `binauth install`
    Installer,
    /// Starting a container, and a program inside one
    Containers,
    /// Large bundles, and the measurement list
    Fleet,
}

impl Section {
    pub fn name(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Wall => "wall",
            Self::Contention => "contention",
            Self::Service => "service",
            Self::Scale => "scale",
            Self::Packages => "packages",
            Self::PackagesWall => "packages-wall",
            Self::Installer => "installer",
            Self::Containers => "containers",
            Self::Fleet => "fleet",
        }
    }

    fn image(self) -> Image {
        let (packages, script) = match self {
            Self::Containers => (
                "podman crun runc bpftool busybox-static",
                "mkdir -p /opt/bench /srv/build; cp /bin/true /opt/bench/noop",
            ),
            Self::Installer => ("python3-venv python3-setuptools-whl", "mkdir /srv/build"),
            _ => (
                "gcc libc6-dev make fapolicyd openssl bpftool python3",
                include_str!("../guest/workloads.sh"),
            ),
        };
        Image {
            packages: packages.split(' ').map(String::from).collect(),
            script: script.into(),
            stock_boot: true,
        }
    }

    /// Gives what the guests printed.
    pub fn run(self, platform: Platform, deb: &Path, beside: &[String]) -> Result<String> {
        let disk = self.image().build(platform.system)?.enforcing(deb)?;
        let measure = cargo::build_static("measure", platform.system.arch)?.join("measure");
        let fresh_guest = || {
            let guest = Guest::new(&format!("bench-{}-{platform}", self.name()), &disk)?;
            fs::copy(&measure, guest.share().join("measure"))?;
            anyhow::Ok(guest)
        };
        let mut machine = Machine {
            cpus: if matches!(self, Self::Contention | Self::PackagesWall) {
                2
            } else {
                1
            },
            memory_mib: 3072,
            count_instructions: !matches!(self, Self::Wall | Self::Contention | Self::PackagesWall),
            time_limit: Duration::from_secs(2 * 3600),
            ..Machine::new(platform)
        };
        if matches!(self, Self::Instructions | Self::Containers | Self::Fleet) {
            // The cost of charging memory to a cgroup drifts by about as much as binauth adds to a spawn.
            machine.command_line.push("cgroup_disable=memory".into());
        }
        let script = |settings: &str, body: &str| format!("{settings}\n{COMMON}\n{body}");
        match self {
            Self::Instructions | Self::Wall => {
                // The wall clock is noisy, so it needs more batches.
                let rounds = if self == Self::Wall { 4 } else { 1 };
                let settings = format!("ROUNDS={rounds} CONTENDERS='{}'", beside.join(" "));
                let mut guest = fresh_guest()?;
                guest.run(&machine, &script("", "prepare; systemctl disable binauthd"))?;
                guest.run(&machine, &script(&settings, WARM))
            }
            Self::Contention => fresh_guest()?.run(&machine, &script("", CONTENTION)),
            Self::Installer => fresh_guest()?.run(&machine, &script("", INSTALLER)),
            Self::Scale => fresh_guest()?.run(&machine, &script("", SCALE)),
            Self::Containers => {
                machine.modules.push("overlay".into());
                fresh_guest()?.run(&machine, &script("", CONTAINERS))
            }
            Self::Fleet => {
                let mut guest = fresh_guest()?;
                let counted = guest.run(&machine, &script("STEP=counted", FLEET))?;
                // A clock that counts instructions does not see the TPM's own time.
                (machine.count_instructions, machine.tpm) = (false, true);
                Ok(counted + &guest.run(&machine, &script("STEP=timed", FLEET))?)
            }
            Self::Service => {
                let mut guest = fresh_guest()?;
                guest.run(&machine, &script("STEP=first", SERVICE))?;
                let with = guest.run(&machine, &script("STEP=second", SERVICE))?;
                machine
                    .command_line
                    .push("systemd.mask=binauthd.service".into());
                Ok(with + &guest.run(&machine, &script("STEP=without", SERVICE))?)
            }
            Self::Packages | Self::PackagesWall => ["binauth", "none"]
                .into_iter()
                .map(|contender| {
                    let mut guest = fresh_guest()?;
                    let repository = fixture::build("fifty", platform)?.join(".");
                    Command::new("cp")
                        .arg("--recursive")
                        .args([repository, guest.share()])
                        .run()?;
                    let settings = format!("SECTION={} CONTENDER={contender}", self.name());
                    guest.run(&machine, &script(&settings, PACKAGES))
                })
                .collect(),
        }
    }
}
