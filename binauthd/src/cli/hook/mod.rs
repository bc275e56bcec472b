//! `binauth hook`: what package managers, the makers of modules and initramfs images, and the boot call.

mod daemon;
mod transaction;

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use binauth_host::{
    child,
    classify::Kind,
    config,
    dependencies::{self, Role},
    scan_file, systemd,
};
use binauth_kernel::installed_kernel::InstalledKernel;
use binauth_policy::{RawPath, software::Manager, text::shell_word};
use binauth_sources::{
    host_built, kernel_image, signed_image,
    snap::Snap,
    transaction::{DpkgCommand, Unstarted, apt::Plan},
};

use self::{
    daemon::with_daemon,
    transaction::{before_apt, before_dnf, before_dpkg, before_rpm, empty_spool, settle},
};
use super::{
    exit::{Outcome, Stop},
    output::warn,
    packages, unlisted,
};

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
    /// Enrol the packages that rpm's plugin lists on standard input
    Rpm,
    /// Enrol the snap that is about to be mounted here, from a private mount namespace
    Snap { mount_point: PathBuf },
    /// Enrol the modules that DKMS has installed
    Dkms,
    /// Enrol the initramfs that was just made for kdump
    Kdump { image: PathBuf },
    /// Follow the files that dpkg-divert has renamed
    Diverted,
    /// Retire what a transaction replaced
    Settle {
        manager: Manager,
        /// Keep the records of packages that were announced and are not installed yet
        #[arg(long)]
        keep_unstarted: bool,
    },
    /// Enrol what the daemon reports, on standard input, of a profile with installs = true
    Updated { profile: binauth_policy::Name },
    /// Verify the image that the daemon names on standard input, and give it the records
    SignedImage,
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
            Self::Rpm => before_rpm()?,
            Self::Snap { mount_point } => {
                if let Some(snap) = Snap::holding(&mount_point) {
                    with_daemon(|client| unlisted::snap(client, &snap))?;
                }
            }
            Self::Dkms => {
                with_daemon(|client| unlisted::update(client, host_built::dkms_modules()))?
            }
            Self::Kdump { image } => with_daemon(|client| {
                let made = host_built::kdump_image(&image)
                    .with_context(|| format!("cannot enrol {}", RawPath::from(&*image)))?;
                unlisted::update(client, vec![made])
            })?,
            Self::Diverted => with_daemon(packages::follow_diversions)
                .context("the renamed file is refused until `binauth enroll --packages`")?,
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
            Self::SignedImage => {
                let records = signed_image::records(&serde_json::from_reader(io::stdin().lock())?);
                child::send(&records.map_err(child::describe), &[])?
            }
            Self::Boot => super::boot_gate::run()?,
        }
        Ok(Outcome::Success)
    }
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
