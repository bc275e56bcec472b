//! Whether binauth could enforce on a kernel that is installed, judged from its files.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::Context;
use binauth_common::profile::Features;
use binauth_host::{boot::boot_parameter, files};
use binauth_policy::paths;

use crate::{
    Group, KernelLayout,
    fitness::{BETTER_KERNEL, Check},
    kernel_config::KernelConfig,
};

/// Decompresses a kernel's image, or a module.
type Unpack = fn(&[u8]) -> anyhow::Result<Vec<u8>>;

/// Named as `uname -r` would.
#[derive(Clone, Debug)]
pub struct InstalledKernel(String);

impl FromStr for InstalledKernel {
    type Err = &'static str;

    fn from_str(release: &str) -> Result<Self, Self::Err> {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'/';
        if release.starts_with(|first: char| first.is_ascii_digit())
            && release.bytes().all(is_plain)
        {
            Ok(Self(release.into()))
        } else {
            Err("expected a kernel release, as `uname -r` prints it")
        }
    }
}

impl InstalledKernel {
    pub fn running() -> Self {
        Self(rustix::system::uname().release().to_string_lossy().into())
    }

    /// Debian keeps it in /boot, and Fedora among the modules.
    fn file(&self, name: &str) -> Option<PathBuf> {
        let release = &self.0;
        [
            format!("/boot/{name}-{release}"),
            format!("/lib/modules/{release}/{name}"),
        ]
        .into_iter()
        .map(PathBuf::from)
        .find(|path| path.exists())
    }

    /// Checks the kernel's build configuration, assuming this boot's parameters. `None` if there is
    /// no file to read.
    pub fn check_config(&self) -> Option<Check> {
        let text = fs::read_to_string(self.file("config")?).ok()?;
        Some(KernelConfig(text).check(boot_parameter))
    }

    /// Its configuration, and its BTF for the core and for the groups that `features` call for.
    pub fn checks(&self, features: Features, unpack: Unpack) -> Vec<Check> {
        let config = self.check_config().unwrap_or_else(|| {
            unchecked(
                "kernel-config",
                "the kernel's configuration is not installed".into(),
            )
        });
        let mut checks = vec![config];
        match self
            .images(unpack)
            .map(|(kernel, overlay)| KernelLayout::of_images(&kernel, &overlay))
        {
            Err(error) => checks.push(unchecked("btf", format!("{error:#}"))),
            Ok(Err(error)) => checks.push(Check::failed("btf", error.to_string(), BETTER_KERNEL)),
            Ok(Ok(layout)) => {
                let detail = "the kernel describes every hook and field that the core needs";
                checks.push(Check::passed("btf", detail));
                checks.extend(Group::wanted(features).filter_map(|group| {
                    let lack = group.require_support(&layout).err()?;
                    let detail = format!("the hooks for `{group}` could not be attached: {lack}");
                    Some(Check::failed("btf", detail, "use another kernel"))
                }));
            }
        }
        checks
    }

    /// The kernel and its overlay module, which is empty if it is built in or absent.
    fn images(&self, unpack: Unpack) -> anyhow::Result<(Vec<u8>, Vec<u8>)> {
        let unpack = |path: &Path| {
            let attempt = || unpack(&fs::read(path)?);
            attempt().with_context(|| format!("cannot read {}", path.display()))
        };
        let kernel = self
            .file("vmlinuz")
            .context("the kernel's image is not installed")?;
        let overlay = ["ko", "ko.xz", "ko.zst", "ko.gz"]
            .into_iter()
            .find_map(|suffix| self.file(&format!("kernel/fs/overlayfs/overlay.{suffix}")));
        let overlay = overlay.map(|path| unpack(&path)).transpose()?;
        Ok((unpack(&kernel)?, overlay.unwrap_or_default()))
    }

    /// Gives a warning if any check failed, and has `status` show it until the next boot.
    pub fn record(&self, checks: &[Check]) -> io::Result<Option<String>> {
        let path = Path::new(paths::UNFIT_KERNELS).join(&self.0);
        let Some(Check { detail, fix, .. }) = checks.iter().find(|check| !check.ok) else {
            return files::remove(&path).map(|()| None);
        };
        let (release, fix) = (&self.0, fix.as_deref().unwrap_or_default());
        let warning = format!(
            "binauth may not be able to enforce on the installed kernel {release}: {detail}. To \
             fix it, {fix}. In enforce mode, a boot without the hooks starts no services"
        );
        fs::create_dir_all(paths::UNFIT_KERNELS)?;
        fs::set_permissions(paths::UNFIT_KERNELS, fs::Permissions::from_mode(0o700))?;
        fs::write(path, &warning).map(|()| Some(warning))
    }
}

fn unchecked(check: &'static str, cause: String) -> Check {
    let fix = "try it first with binauth=audit on the kernel command line";
    Check::failed(check, cause, fix)
}

/// The recorded warnings, for the kernels that are still installed.
pub fn warnings() -> impl Iterator<Item = String> {
    let entries = fs::read_dir(paths::UNFIT_KERNELS).into_iter().flatten();
    entries.flatten().filter_map(|entry| {
        InstalledKernel(entry.file_name().into_string().ok()?).file("vmlinuz")?;
        fs::read_to_string(entry.path()).ok()
    })
}
