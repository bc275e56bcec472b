//! Package repositories for guests, made on the host, where that is quick.

use std::{fs, path::PathBuf};

use anyhow::Result;

use crate::{
    archive::Archive,
    cache,
    guest::{Kernel, initramfs},
    platform::Platform,
    process::Run,
    setup, workspace,
};

/// Everyday tools of Debian 13, and the libraries that they need beyond the base image.
pub const FIFTY_PACKAGES: &str = "bc bzip2 cron cron-daemon-common diffstat dos2unix ed file gawk \
    htop iproute2 jq less libbpf1 libcap2-bin libelf1t64 libevent-core-2.1-7t64 libjemalloc2 libjq1 \
    liblsof0 libmagic-mgc libmagic1t64 libmnl0 libmpfr6 libonig5 libpopt0 libsigsegv2 \
    libunwind8 libutempter0 libxtables12 logrotate lsof make nano ncdu netcat-openbsd patch psmisc \
    pv rsync socat sqlite3 strace time tmux tree unzip wget xz-utils zip";

/// The directory that `tests/guest/fixtures/NAME.sh` fills.
pub fn build(name: &str, platform: Platform) -> Result<PathBuf> {
    let read =
        |name| fs::read_to_string(workspace().join(format!("tests/guest/fixtures/{name}.sh")));
    let script = read("library")? + &read(name)?;
    let kernel = Kernel::of(platform)?;
    cache::entry(
        &format!("fixture-{name}"),
        (&script, &kernel.release),
        |directory| {
            setup::apt_install(&[
                "createrepo-c",
                "curl",
                "dpkg-dev",
                "gpg",
                "gpg-agent",
                "rpm",
                "squashfs-tools",
                "zip",
            ])?;
            let busybox = initramfs::busybox(platform.system)?;
            let archive = Archive::of(platform.system);
            (archive.open()?.command("sh"))
                .args(["-euc", &script])
                .env("SUITE", platform.system.release.suite())
                .env("SOURCES", &archive.sources)
                .env("BUSYBOX", busybox)
                .env("KERNEL_RELEASE", &kernel.release)
                .env("KERNEL_TREE", &kernel.tree)
                .env("BOOT_MODULES", initramfs::boot_modules(platform).join(" "))
                .env("FIFTY_PACKAGES", FIFTY_PACKAGES)
                .current_dir(directory)
                .run()
        },
    )
}
