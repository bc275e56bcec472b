//! Whether this kernel can enforce, and what to change if not.

use std::{fs, path::Path};

use binauth_common::profile::Features;
use binauth_host::boot::boot_parameter;
use binauth_policy::paths;
use serde::Serialize;

pub(crate) const BETTER_KERNEL: &str = "boot Linux 6.1.54 or later, built with \
    CONFIG_DEBUG_INFO_BTF, CONFIG_BPF_LSM, CONFIG_IMA and CONFIG_TASK_XACCT";

/// One thing that was examined.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub check: &'static str,
    pub ok: bool,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Check {
    pub fn passed(check: &'static str, detail: impl Into<String>) -> Self {
        Self {
            check,
            ok: true,
            detail: detail.into(),
            fix: None,
        }
    }

    pub fn failed(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            check,
            ok: false,
            detail: detail.into(),
            fix: Some(fix.into()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("this kernel cannot enforce: {}. To fix it, {}", .0.detail, .0.fix.as_deref().unwrap_or_default())]
pub struct Unfit(Check);

/// What can be checked without loading anything, except for BTF, which is slower to read.
pub fn settings() -> [Check; 5] {
    [security_modules(), lockdown(), ima(), ftrace(), bpffs()]
}

pub fn require(checks: impl IntoIterator<Item = Check>) -> Result<(), Unfit> {
    checks
        .into_iter()
        .find(|check| !check.ok)
        .map_or(Ok(()), |check| Err(Unfit(check)))
}

pub fn btf() -> Check {
    match crate::KernelLayout::read_for(Features::NONE) {
        Ok(_) => Check::passed(
            "btf",
            "the kernel describes every hook and field that binauth needs",
        ),
        Err(error) => Check::failed("btf", error.to_string(), BETTER_KERNEL),
    }
}

fn security_modules() -> Check {
    let list = "/sys/kernel/security/lsm";
    match fs::read_to_string(list) {
        Ok(active) if active.trim().split(',').any(|name| name == "bpf") => {
            Check::passed("lsm", "the BPF security module is active")
        }
        Ok(active) => Check::failed(
            "lsm",
            "`bpf` is not among the active security modules",
            format!(
                "boot with lsm={},bpf on the kernel command line",
                active.trim()
            ),
        ),
        Err(error) => Check::failed(
            "lsm",
            format!("cannot read {list}: {error}"),
            "mount securityfs on /sys/kernel/security, and boot with `bpf` in lsm=",
        ),
    }
}

fn lockdown() -> Check {
    let level = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    if level.contains("[confidentiality]") {
        Check::failed(
            "lockdown",
            "lockdown=confidentiality keeps BPF programs from reading the kernel's memory",
            "boot with lockdown=integrity on the kernel command line",
        )
    } else {
        Check::passed("lockdown", "lockdown lets the hooks read what they need")
    }
}

fn ima() -> Check {
    let fix = "boot with ima_hash=sha256 on the kernel command line";
    match boot_parameter("ima_hash") {
        Some(algorithm) if algorithm != "sha256" => Check::failed(
            "ima",
            format!("the kernel was booted with ima_hash={algorithm}"),
            fix,
        ),
        _ if !Path::new("/sys/kernel/security/ima").exists() => Check::failed(
            "ima",
            "IMA, which hashes files for the hooks, is not active",
            "boot a kernel built with CONFIG_IMA",
        ),
        _ => Check::passed("ima", "IMA is available to hash files"),
    }
}

fn ftrace() -> Check {
    if fs::read("/proc/sys/kernel/ftrace_enabled").is_ok_and(|value| value.starts_with(b"0")) {
        let detail = "kernel.ftrace_enabled is 0, which silently turns off every BPF hook";
        Check::failed("ftrace", detail, "run `sysctl kernel.ftrace_enabled=1`")
    } else {
        Check::passed("ftrace", "ftrace, through which the hooks attach, is on")
    }
}

fn bpffs() -> Check {
    const BPF_FS_MAGIC: u32 = 0xcafe_4a11;
    let path = paths::BPFFS;
    if rustix::fs::statfs(path).is_ok_and(|filesystem| filesystem.f_type as u32 == BPF_FS_MAGIC) {
        Check::passed("bpffs", format!("{path} can keep the hooks attached"))
    } else {
        Check::failed(
            "bpffs",
            format!("{path} is not a BPF filesystem"),
            format!("run `mount -t bpf bpf {path}`"),
        )
    }
}
