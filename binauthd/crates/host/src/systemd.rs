//! The systemd service.

use std::{
    fs,
    path::Path,
    process::{Command, Output, Stdio},
};

use anyhow::{Context, bail, ensure};
use binauth_policy::paths;

const UNIT: &str = "binauthd.service";
const UNIT_DIRECTORY: &str = "/etc/systemd/system";
const PACKAGED_SCRIPT: &str = "/usr/libexec/binauth/hold-boot";

macro_rules! packaged {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../../../packaging/", $name)))),+]
    };
}
/// binauthd.service is written last, since finding it is taken to mean that all are installed.
const UNITS: [(&str, &str); 4] = packaged!(
    "binauth-gate.service",
    "binauth-hold.service",
    "binauth-hold.target",
    "binauthd.service"
);
const SCRIPT: &str = include_str!("../../../../packaging/hold-boot");

/// Fails only if systemctl itself cannot run.
fn run_systemctl(arguments: &[&str]) -> anyhow::Result<Output> {
    /// The dynamic loader's exit code.
    const LIBRARY_FAILED: i32 = 127;
    let output = Command::new("systemctl")
        .args(arguments)
        .arg(UNIT)
        .stdin(Stdio::null())
        .output();
    let output = output.context("cannot run systemctl")?;
    ensure!(
        output.status.code() != Some(LIBRARY_FAILED),
        "cannot run systemctl: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output)
}

fn systemctl(arguments: &[&str]) -> anyhow::Result<()> {
    let output = run_systemctl(arguments)?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "systemctl {} failed: {}",
        arguments.join(" "),
        complaint.trim()
    );
    Ok(())
}

pub fn is_enabled() -> bool {
    enablement().unwrap_or(false)
}

pub fn enablement() -> anyhow::Result<bool> {
    Ok(run_systemctl(&["is-enabled", "--quiet"])?.status.success())
}

pub fn require_systemd() -> anyhow::Result<()> {
    ensure!(
        sd_notify::booted()?,
        "this host was not booted with systemd, which starts binauthd"
    );
    Ok(())
}

/// Writes the units for programs that no package installed, such as those of `cargo install`.
pub fn install_unit_if_missing() -> anyhow::Result<()> {
    if systemctl(&["cat"]).is_ok() {
        return Ok(());
    }
    let exe = std::env::current_exe()?;
    let directory = exe.parent().and_then(Path::to_str).unwrap_or_default();
    ensure!(
        directory
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(&byte))
            && exe.with_file_name("binauthd").is_file(),
        "{UNIT} is not installed; put binauth and binauthd together in a directory such as /usr/local/sbin"
    );
    let script = Path::new(paths::CONFIG_DIR).join("hold-boot");
    let write = |path: &Path, text: &str| {
        let text = text
            .replace("=/usr/sbin/binauthd", &format!("={directory}/binauthd"))
            .replace("=/usr/bin/binauth", &format!("={directory}/binauth"))
            .replace(PACKAGED_SCRIPT, &script.to_string_lossy());
        fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| fs::write(path, text))
            .with_context(|| format!("cannot write {}", path.display()))
    };
    write(&script, SCRIPT)?;
    UNITS
        .iter()
        .try_for_each(|(name, text)| write(&Path::new(UNIT_DIRECTORY).join(name), text))
}

/// Returns once the daemon is ready.
pub fn enable_and_start() -> anyhow::Result<()> {
    systemctl(&["enable", "--quiet"])?;
    if let Err(error) = systemctl(&["start"]) {
        bail!(
            "binauthd did not start: {}",
            why_down().unwrap_or_else(|| error.to_string())
        );
    }
    Ok(())
}

/// Why the daemon does not answer: its own account, or else systemd's.
pub fn why_down() -> Option<String> {
    let properties =
        "--property=LoadState,UnitFileState,ActiveState,Result,ExecMainStatus,StatusText";
    let output = Command::new("systemctl")
        .args(["show", properties, UNIT])
        .output();
    explain(&String::from_utf8_lossy(&output.ok()?.stdout))
}

fn explain(properties: &str) -> Option<String> {
    let value = |name| {
        let mut lines = properties.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    };
    let (status, said) = (value("ExecMainStatus")?, value("StatusText")?);
    let journal = "see `journalctl -u binauthd`";
    Some(match (value("Result")?, value("ActiveState")?) {
        _ if value("LoadState")? == "masked" => "its unit is masked".into(),
        ("success", "activating") => "it is still starting".into(),
        ("success", _) if value("UnitFileState")? != "enabled" => {
            "this host is not set up, or the service is disabled; run `binauth init`".into()
        }
        ("success", _) => "it was stopped or never started; run `systemctl start binauthd`".into(),
        _ if !said.is_empty() => said.into(),
        ("exit-code", _) if status == "203" => {
            "its program cannot be run; reinstall binauth".into()
        }
        ("exit-code", _) => format!("it exited with status {status}; {journal}"),
        ("signal" | "core-dump", _) => format!("it was killed by signal {status}; {journal}"),
        (result, _) => format!("it failed ({result}); {journal}"),
    })
}

pub fn stop() -> anyhow::Result<()> {
    systemctl(&["stop"])
}

pub fn disable() -> anyhow::Result<()> {
    systemctl(&["disable", "--quiet"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_daemons_own_words_come_before_systemds() {
        for (result, status, said, expected) in [
            ("exit-code", 3, "no lsm=bpf", "no lsm=bpf"),
            ("exit-code", 203, "", "its program cannot be run"),
            ("core-dump", 11, "", "it was killed by signal 11"),
            ("timeout", 0, "", "it failed (timeout)"),
            ("success", 0, "an earlier fault", "it was stopped"),
        ] {
            let properties = format!(
                "LoadState=loaded\nUnitFileState=enabled\nActiveState=inactive\nResult={result}\n\
                 ExecMainStatus={status}\nStatusText={said}\n"
            );
            let cause = explain(&properties).unwrap();
            assert!(cause.starts_with(expected), "{cause}");
        }
        assert_eq!(explain(""), None);
    }
}
