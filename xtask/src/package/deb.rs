//! The Debian package.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::{
    VERSION,
    payload::{
        self, Entry, Installed,
        Kind::{Compressed, Config, Data, Program},
        Source::{Checkout, Link, Manual},
    },
};
use crate::{arch::Arch, cache, process::Run, target, workspace};

#[rustfmt::skip]
const DEBIAN_FILES: &[Entry] = &[
    (Checkout("packaging/binauthd.service"), "lib/systemd/system/binauthd.service", Data),
    (Checkout("packaging/binauth-watch.service"), "lib/systemd/system/binauth-watch.service", Data),
    (Checkout("packaging/binauth-gate.service"), "lib/systemd/system/binauth-gate.service", Data),
    (Checkout("packaging/binauth-hold.service"), "lib/systemd/system/binauth-hold.service", Data),
    (Checkout("packaging/binauth-hold.target"), "lib/systemd/system/binauth-hold.target", Data),
    (Link("/usr/libexec/binauth/check-kernel"), "etc/kernel/postinst.d/binauth", Data),
    (Checkout("packaging/deb/changelog"), "usr/share/doc/binauth/changelog", Compressed),
    (Checkout("packaging/deb/copyright"), "usr/share/doc/binauth/copyright", Data),
    (Checkout("packaging/deb/lintian-overrides"), "usr/share/lintian/overrides/binauth", Data),
    (Manual("completions/_binauth"), "usr/share/zsh/vendor-completions/_binauth", Data),
    (Checkout("packaging/hooks/apt.conf"), "usr/share/binauth/apt.conf", Data),
    (Link("/usr/share/binauth/apt.conf"), "etc/apt/apt.conf.d/10binauth", Data),
    (Checkout("packaging/hooks/dpkg.cfg"), "usr/share/binauth/dpkg.cfg", Data),
    (Link("/usr/share/binauth/dpkg.cfg"), "etc/dpkg/dpkg.cfg.d/binauth", Data),
    (Link("../../../bin/binauth"), "usr/libexec/binauth/dpkg/dpkg-deb", Data),
    (Checkout("packaging/hooks/initramfs.sh"), "usr/share/initramfs-tools/conf-hooks.d/binauth", Data),
    (Checkout("packaging/hooks/initramfs-early"), "usr/share/initramfs-tools/scripts/init-bottom/binauth", Program),
    (Checkout("packaging/hooks/kernel"), "usr/libexec/binauth/check-kernel", Program),
    (Checkout("packaging/hooks/dpkg-divert"), "usr/sbin/dpkg-divert", Program),
    (Checkout("packaging/hooks/kdump.conf"), "lib/systemd/system/kdump-tools.service.d/binauth.conf", Data),
    (Checkout("packaging/hooks/snap-mount.conf"), "lib/systemd/system/snap-.mount.d/binauth.conf", Data),
    (Checkout("packaging/binauth-snap@.service"), "lib/systemd/system/binauth-snap@.service", Data),
];
const MAINTAINER_SCRIPTS: &[&str] = &["postinst", "prerm", "postrm"];

/// Builds the .deb and returns its path. The same files give the same bytes.
pub fn deb(arch: Arch) -> Result<PathBuf> {
    let _lock = cache::lock(&target().join("package"))?;
    let root = cache::empty_directory(target().join("package/deb"))?;
    let rpm_plugin = match arch {
        Arch::Amd64 => "usr/lib/x86_64-linux-gnu/rpm-plugins/binauth.so",
        Arch::Arm64 => "usr/lib/aarch64-linux-gnu/rpm-plugins/binauth.so",
    };
    let link = (
        Link("../../../libexec/binauth/rpm-plugin.so"),
        rpm_plugin,
        Data,
    );
    let mut installed = payload::stage(&root, arch, &[DEBIAN_FILES, &[link]].concat())?;
    installed.retain(|file| file.kind != payload::Kind::Link);
    write_control_files(&root, arch, &installed)?;

    let deb = target().join(format!("dist/binauth_{VERSION}_{arch}.deb"));
    let partial = target().join("package/partial.deb");
    Command::new("dpkg-deb")
        .args(["--root-owner-group", "-Zgzip", "-z4", "--build"])
        .args([&root, &partial])
        .env("SOURCE_DATE_EPOCH", release_time()?)
        .read()?;
    fs::create_dir_all(target().join("dist"))?;
    fs::rename(partial, &deb)?;
    Ok(deb)
}

fn source(name: &str) -> PathBuf {
    workspace().join("packaging/deb").join(name)
}

fn write_control_files(root: &Path, arch: Arch, installed: &[Installed]) -> Result<()> {
    let (configs, others): (Vec<_>, Vec<_>) =
        installed.iter().partition(|file| file.kind == Config);
    let conffiles: String = configs
        .iter()
        .map(|file| format!("/{}\n", file.path.display()))
        .collect();
    let md5sums = (Command::new("md5sum").current_dir(root))
        .args(others.iter().map(|file| &file.path))
        .read()?;
    let mut kib = 0;
    for file in installed {
        kib += fs::metadata(root.join(&file.path))?.len().div_ceil(1024);
    }
    let control = fs::read_to_string(source("control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCH@", &arch.to_string())
        .replace("@INSTALLED_SIZE@", &kib.to_string());

    let directory = cache::empty_directory(root.join("DEBIAN"))?;
    fs::write(directory.join("control"), control)?;
    fs::write(directory.join("conffiles"), conffiles)?;
    fs::write(directory.join("md5sums"), md5sums)?;
    for script in MAINTAINER_SCRIPTS {
        fs::copy(source(script), directory.join(script))?;
    }
    Command::new("chmod")
        .args(["--recursive", "u=rwX,go=rX,g-s"])
        .arg(directory)
        .run()
}

/// The date of the changelog's newest entry, in seconds since 1970.
fn release_time() -> Result<String> {
    let changelog = fs::read_to_string(source("changelog"))?;
    let date = (changelog.lines())
        .find_map(|line| Some(line.strip_prefix(" -- ")?.split_once(">  ")?.1))
        .context("the changelog has no dated entry")?;
    let seconds = Command::new("date").args(["+%s", "--date", date]).read()?;
    Ok(seconds.trim().to_owned())
}
