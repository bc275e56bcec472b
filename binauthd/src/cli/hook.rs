//! `binauth hook`: what package managers, mkinitramfs and the boot call.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use binauth_host::{
    classify::Kind,
    config,
    dependencies::{self, Role},
    files, scan_file, systemd,
};
use binauth_kernel::installed_kernel::InstalledKernel;
use binauth_policy::{Edit, RawPath, paths, software::Manager, text::shell_word};
use binauth_service::{control::Client, history::Initiator};
use binauth_sources::{
    archive::Archive,
    database::Phase,
    installed, kernel_image,
    transaction::{DpkgCommand, Incoming, Provenance, Spool, Unstarted, apt::Plan},
};
use rayon::prelude::*;

use super::{
    change::{self, ChangeArgs},
    exit::{Outcome, Stop},
    output::warn,
    packages,
};

/// The way out for a rescue system, where no daemon can run.
const SKIP: &str = "BINAUTH_SKIP_HOOKS";

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Hook {
    /// Enrol the packages that apt announces on standard input
    Apt,
    /// Enrol the packages on the command line of this dpkg process
    Dpkg { pid: u32 },
    /// Enrol the packages that dnf is about to install
    Dnf {
        #[arg(long, value_name = "FILE")]
        signed: Vec<PathBuf>,
        #[arg(long, value_name = "FILE")]
        unsigned: Vec<PathBuf>,
    },
    /// Retire what a transaction replaced
    Settle {
        manager: Manager,
        /// Keep the records of packages that were announced and are not installed yet
        #[arg(long)]
        keep_unstarted: bool,
    },
    /// Enrol what the daemon reports, on standard input, of a profile with installs = true
    Updated { profile: binauth_policy::Name },
    /// Fail if a program that ldd could not examine needs libraries
    LddFailed { programs: Vec<PathBuf> },
    /// Warn if binauth could not enforce on a kernel that has just been installed
    Kernel { release: InstalledKernel },
    /// Say whether the boot may go on
    Boot,
}

impl Hook {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Apt => {
                before_apt(&Plan::read(io::stdin().lock())?).inspect_err(|_| empty_spool())?
            }
            Self::Dpkg { pid } => before_dpkg(&DpkgCommand::of_hook(pid)?)?,
            Self::Dnf { signed, unsigned } => before_dnf(&signed, &unsigned)?,
            Self::Settle {
                manager,
                keep_unstarted,
            } => {
                let unstarted = if keep_unstarted {
                    Unstarted::Keep
                } else {
                    empty_spool();
                    Unstarted::Drop
                };
                // The packages are in place and both versions run, so the transaction stands.
                if let Err(error) = settle(manager, unstarted) {
                    warn(format_args!(
                        "warning: replaced versions stay enrolled until the next transaction or \
                         `binauth enroll --packages`: {error:#}"
                    ));
                }
            }
            Self::LddFailed { programs } => programs
                .iter()
                .try_for_each(|path| require_no_libraries(path))?,
            Self::Kernel { release } => check_kernel(&release)?,
            Self::Updated { profile } => super::install::enrol_update(&profile)?,
            Self::Boot => super::boot_gate::run()?,
        }
        Ok(Outcome::Success)
    }
}

/// The daemon, or `None` on a host that does not use binauth.
fn daemon() -> anyhow::Result<Option<Client>> {
    if env::var_os(SKIP).is_some_and(|value| value == "1") || !rustix::process::geteuid().is_root()
    {
        return Ok(None);
    }
    match Client::connect() {
        Ok(client) => Ok(Some(client)),
        Err(error) if Path::new(paths::PINS).exists() || systemd::is_enabled() => Err(error.into()),
        Err(_) => Ok(None),
    }
}

/// A transaction that only removes may go on without the daemon: it may be removing binauth.
fn daemon_for(archives: &[PathBuf]) -> anyhow::Result<Option<Client>> {
    match daemon() {
        Err(_) if archives.is_empty() => Ok(None),
        daemon => daemon.with_context(|| {
            format!("the new packages would be refused (in a rescue system, set {SKIP}=1 to go on)")
        }),
    }
}

fn before_apt(plan: &Plan) -> anyhow::Result<()> {
    if !plan.is_for_this_host() {
        return Ok(());
    }
    let Some(client) = daemon_for(&plan.archives)? else {
        return Ok(());
    };
    let spool = plan
        .dpkg_finds(paths::STAND_INS)
        .then(|| Spool::create(paths::SPOOL.as_ref()));
    let open = |path: &Path| match &spool {
        Some(Ok(spool)) => spool.read(path),
        _ => Archive::open(path),
    };
    let mut incoming = packages::read_with(open, &plan.archives, Provenance::Unsigned)?;
    let digests = plan
        .archives
        .par_iter()
        .map(|path| Ok(scan_file::measure(path)?.0));
    let digests: Vec<_> = digests.collect::<io::Result<_>>()?;
    let signed = plan.signed(&digests.iter().copied().collect())?;
    for (new, digest) in incoming.iter_mut().zip(&digests) {
        if signed.contains(digest) {
            new.provenance = Provenance::Signed;
        }
    }
    if client.status()?.sealed {
        keep_upgrades_in_place(&mut incoming)?;
    }
    announce(&client, &incoming, &plan.removals)
}

fn before_dpkg(command: &DpkgCommand) -> anyhow::Result<()> {
    let DpkgCommand { archives, removals } = command;
    if archives.is_empty() && removals.is_empty() {
        return Ok(());
    }
    let Some(client) = daemon_for(archives)? else {
        return Ok(());
    };
    let mut incoming = packages::read(archives, Provenance::Unsigned)?;
    let mut outgoing = &removals[..];
    if client.status()?.sealed {
        keep_upgrades_in_place(&mut incoming)?;
        outgoing = &[];
    }
    let edits = packages::prepare(&client, &incoming, outgoing)?;
    // The administrator or a bundle may have vouched for an unsigned file already.
    if packages::are_prepared(&client, &edits)? {
        return Ok(());
    }
    require_signatures(&incoming)?;
    apply(edits)
}

/// The seal would decline records that let code move, and with them every upgrade of a package
/// such as perl-base, whose scripts made their moves when it was installed.
fn keep_upgrades_in_place(incoming: &mut [Incoming]) -> anyhow::Result<()> {
    let installed = installed::packages(Manager::Dpkg)?;
    for new in incoming {
        new.may_move_code = !installed
            .iter()
            .any(|(old, phase)| old.name == new.archive.package.name && *phase == Phase::Installed);
    }
    Ok(())
}

/// What cannot be removed now is removed by the next transaction.
fn empty_spool() {
    let _ = files::remove(paths::SPOOL.as_ref());
}

fn before_dnf(signed: &[PathBuf], unsigned: &[PathBuf]) -> anyhow::Result<()> {
    let Some(client) = daemon_for(&[signed, unsigned].concat())? else {
        return Ok(());
    };
    let mut incoming = packages::read(signed, Provenance::Signed)?;
    incoming.extend(packages::read(unsigned, Provenance::Unsigned)?);
    announce(&client, &incoming, &[])
}

fn announce(client: &Client, incoming: &[Incoming], outgoing: &[String]) -> anyhow::Result<()> {
    require_signatures(incoming)?;
    apply(packages::prepare(client, incoming, outgoing)?)
}

fn require_signatures(incoming: &[Incoming]) -> anyhow::Result<()> {
    let unsigned = incoming
        .iter()
        .filter(|new| new.provenance == Provenance::Unsigned);
    let unsigned: Vec<_> = unsigned.map(|new| &*new.archive.package.name).collect();
    if !unsigned.is_empty() && config::in_force()?.packages.require_signed {
        bail!(Stop::Declined(format!(
            "packages.require_signed is set, and no verified signature covers {}",
            unsigned.join(", ")
        )));
    }
    Ok(())
}

fn settle(manager: Manager, unstarted: Unstarted) -> anyhow::Result<()> {
    let Some(client) = daemon()? else {
        return Ok(());
    };
    apply(packages::settle(client.records()?, manager, unstarted)?)
}

fn apply(edits: Vec<Edit>) -> anyhow::Result<()> {
    if !edits.is_empty() {
        change::apply(edits, &ChangeArgs::by(Initiator::PackageManager))?;
    }
    Ok(())
}

fn check_kernel(kernel: &InstalledKernel) -> anyhow::Result<()> {
    if systemd::is_enabled() {
        let config = config::in_force().unwrap_or_default();
        if let Some(warning) =
            kernel.record(&kernel.checks(config.profiles.features, kernel_image::unpack))?
        {
            warn(format_args!("WARNING: {warning}"));
        }
    }
    Ok(())
}

/// ldd also fails on scripts and static programs, which need nothing.
fn require_no_libraries(program: &Path) -> anyhow::Result<()> {
    let is_elf = matches!(scan_file::kind_of(program), Ok(Some(Kind::Elf)));
    if is_elf
        && dependencies::closure([program.into()])
            .iter()
            .any(|file| file.role == Role::Library)
    {
        let program = RawPath::from(program);
        bail!(Stop::Declined(format!(
            "the initramfs would lack the libraries of {program}, as ldd could not load it; \
             `binauth explain {}` says why",
            shell_word(program.as_bytes())
        )));
    }
    Ok(())
}
