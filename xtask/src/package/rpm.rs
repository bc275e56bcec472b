//! The RPM package.

use std::{fs, path::PathBuf, process::Command};

use anyhow::Result;

use super::{
    VERSION,
    payload::{
        self, Entry,
        Kind::{Config, Data, Program},
        Source::Checkout,
    },
};
use crate::{arch::Arch, cache, process::Run, setup, target, workspace};

#[rustfmt::skip]
const RPM_FILES: &[Entry] = &[
    (Checkout("packaging/binauthd.service"), "usr/lib/systemd/system/binauthd.service", Data),
    (Checkout("packaging/binauth-watch.service"), "usr/lib/systemd/system/binauth-watch.service", Data),
    (Checkout("packaging/binauth-gate.service"), "usr/lib/systemd/system/binauth-gate.service", Data),
    (Checkout("packaging/binauth-hold.service"), "usr/lib/systemd/system/binauth-hold.service", Data),
    (Checkout("packaging/binauth-hold.target"), "usr/lib/systemd/system/binauth-hold.target", Data),
    (Checkout("packaging/binauth-snap@.service"), "usr/lib/systemd/system/binauth-snap@.service", Data),
    (Checkout("packaging/hooks/snap-mount.conf"), "usr/lib/systemd/system/snap-.mount.d/binauth.conf", Data),
    (Checkout("packaging/hooks/snap-mount.conf"), "usr/lib/systemd/system/var-lib-snapd-snap-.mount.d/binauth.conf", Data),
    (Checkout("packaging/hooks/kernel"), "usr/lib/kernel/install.d/95-binauth.install", Program),
    (Checkout("packaging/deb/copyright"), "usr/share/doc/binauth/copyright", Data),
    (Checkout("packaging/hooks/dnf.py"), "usr/share/binauth/dnf-plugin.py", Data),
    (payload::Source::Manual("completions/_binauth"), "usr/share/zsh/site-functions/_binauth", Data),
];

/// Builds the .rpm and returns its path.
pub fn rpm(arch: Arch) -> Result<PathBuf> {
    setup::apt_install(&["rpm"])?;
    let _lock = cache::lock(&target().join("package"))?;
    let top = cache::empty_directory(target().join("package/rpm"))?;
    let (root, list) = (top.join("root"), top.join("files"));
    let files = payload::stage(&root, arch, RPM_FILES)?
        .into_iter()
        .map(|file| {
            let marker = if file.kind == Config {
                "%config(noreplace) "
            } else {
                ""
            };
            format!("{marker}\"/{}\"\n", file.path.display())
        });
    fs::write(&list, String::from_iter(files))?;

    let machine = arch.machine();
    let name = format!("binauth-{VERSION}-1.{machine}.rpm");
    let macros = [
        format!("binauth_version {VERSION}"),
        format!("binauth_root {}", root.display()),
        format!("binauth_files {}", list.display()),
        format!("_topdir {}", top.display()),
        format!("_dbpath {}/database", top.display()),
        "_binary_payload w4.gzdio".into(),
        "__os_install_post %nil".into(),
        "_build_id_links none".into(),
        "_buildhost localhost".into(),
    ];
    Command::new("rpmbuild")
        .args(["-bb", "--quiet", "--target", machine])
        .args(
            macros
                .iter()
                .flat_map(|definition| ["--define", definition]),
        )
        .arg(workspace().join("packaging/rpm/binauth.spec"))
        .run()?;
    let rpm = target().join("dist").join(&name);
    fs::create_dir_all(target().join("dist"))?;
    fs::rename(top.join("RPMS").join(machine).join(name), &rpm)?;
    Ok(rpm)
}
