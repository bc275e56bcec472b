//! `binauth doctor`.

use binauth_common::profile::Features;
use binauth_host::{config, node, systemd};
use binauth_kernel::{
    GroupStatus,
    fitness::{self, Check},
    installed_kernel::InstalledKernel,
};
use binauth_policy::{
    RawPath, paths,
    text::{counted, shell_word},
};
use binauth_service::control::{
    Client, ClientError,
    protocol::{Request, Status},
};
use binauth_sources::kernel_image;

use super::{doctor_profiles, exit::Outcome, outage::Outage, output::Output};

const RECOVERY: &str = "/usr/share/doc/binauth/docs/recovery.md";

#[derive(Debug, clap::Args)]
pub(crate) struct Doctor {
    /// Check only whether binauth could enforce on this installed kernel
    #[arg(long, value_name = "RELEASE")]
    kernel: Option<InstalledKernel>,
}

impl Doctor {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let checks = match self.kernel {
            Some(kernel) => kernel.checks(configured_features(), kernel_image::unpack),
            None => of_this_host()?,
        };
        print(&checks, output)
    }
}

fn configured_features() -> Features {
    let config = config::load(paths::CONFIG_DIR.as_ref()).and_then(config::with_bundle_in_force);
    config.unwrap_or_default().profiles.features
}

fn of_this_host() -> anyhow::Result<Vec<Check>> {
    let is_root = rustix::process::geteuid().is_root();
    let daemon = Client::connect().and_then(|client| Ok((client.thorough_status()?, client)));
    let mut checks = Vec::from(fitness::settings());
    checks.extend(InstalledKernel::running().check_config());
    checks.push(fitness::btf());
    // After a fault above, the verifier would only repeat it less clearly.
    if is_root && checks.iter().all(|check| check.ok) {
        checks.extend(verifier(daemon.as_ref().ok().map(|(_, client)| client)));
    }
    checks.extend([config(), boot()]);
    match daemon {
        Ok((status, client)) => {
            checks.push(hooks(&status));
            if !status.fallback {
                checks.push(tpm(&status));
            }
            checks.extend(doctor_profiles::checks(&status));
            let fix = format!("see `journalctl -u binauthd` and {RECOVERY}");
            let warnings = status.warnings.into_iter();
            checks.extend(warnings.map(|warning| Check::failed("daemon", warning, &fix)));
            if is_root {
                let check = essentials(&client.list(&Request::RefusedEssentials)?);
                // A refused library makes other checks fail too.
                checks.insert(if check.ok { checks.len() } else { 0 }, check);
            }
        }
        Err(ClientError::NotRunning) => checks.extend(outage(&Outage::examine()?)),
        Err(error) => checks.push(Check::failed(
            "daemon",
            error.to_string(),
            "see `journalctl -u binauthd`",
        )),
    }
    Ok(checks)
}

/// Through the daemon if there is one, since a hardened host lets nobody else load such programs.
fn verifier(daemon: Option<&Client>) -> Vec<Check> {
    const CHECK: &str = "verifier";
    let groups: anyhow::Result<Vec<GroupStatus>> = match daemon {
        Some(client) => client.list(&Request::Verify).map_err(Into::into),
        None => binauth_kernel::verify(configured_features()).map_err(Into::into),
    };
    let groups = match groups {
        Ok(groups) => groups,
        Err(error) if binauth_kernel::are_hooks_pinned() && is_forbidden(&error) => {
            let detail = "the attached hooks let only binauthd put programs through the verifier";
            return vec![Check::passed(CHECK, detail)];
        }
        Err(error) => {
            let detail = format!("the hooks do not load: {error:#}");
            return vec![Check::failed(CHECK, detail, format!("see {RECOVERY}"))];
        }
    };
    let fix = "upgrade binauth, boot another kernel, or turn that setting off";
    let faults = groups.into_iter().filter_map(|group| group.fault);
    let core = Check::passed(CHECK, "the kernel's verifier accepts the hooks");
    let faults = faults.map(|fault| Check::failed(CHECK, fault, fix));
    std::iter::once(core).chain(faults).collect()
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    let is_eperm = |error: &std::io::Error| error.raw_os_error() == Some(libc::EPERM);
    matches!(
        error.downcast_ref(),
        Some(binauth_kernel::KernelError::Forbidden)
    ) || error
        .chain()
        .any(|cause| cause.downcast_ref().is_some_and(is_eperm))
}

fn outage(outage: &Outage) -> [Check; 2] {
    let down = format!("binauthd is not running: {}", outage.down);
    let hooks = if outage.enforcing {
        Check::passed("hooks", outage.enforcement())
    } else {
        Check::failed("hooks", outage.enforcement(), "get binauthd to start")
    };
    [
        Check::failed("daemon", down, format!("see {RECOVERY}")),
        hooks,
    ]
}

fn print(checks: &[Check], output: Output) -> anyhow::Result<Outcome> {
    for check in checks {
        let fix = check
            .fix
            .as_ref()
            .map(|fix| format!("\n      fix: {fix}"))
            .unwrap_or_default();
        output.item(
            check,
            format_args!(
                "{} {}{fix}",
                if check.ok { "ok   " } else { "FAIL " },
                check.detail
            ),
        )?;
    }
    Ok(Outcome::success_if(checks.iter().all(|check| check.ok)))
}

fn config() -> Check {
    match config::load(paths::CONFIG_DIR.as_ref()) {
        Ok(_) => Check::passed("config", "the configuration is valid"),
        Err(error) => Check::failed(
            "config",
            error.to_string(),
            "correct the file, then run `systemctl reload binauthd`",
        ),
    }
}

fn boot() -> Check {
    if node::has_pod() {
        let detail =
            "binauthd runs in a pod, so after a reboot nothing is enforced until that starts";
        Check::passed("service", detail)
    } else {
        match systemd::enablement() {
            Ok(true) => Check::passed("service", "binauthd starts at boot"),
            Ok(false) => Check::failed(
                "service",
                "binauthd does not start at boot",
                "run `binauth init`",
            ),
            Err(error) => Check::failed(
                "service",
                format!("cannot tell whether binauthd starts at boot: {error:#}"),
                "see `binauth explain /usr/bin/systemctl`",
            ),
        }
    }
}

fn hooks(status: &Status) -> Check {
    match &status.boot_switch {
        Some(switch) => Check::failed(
            "hooks",
            format!("the host was booted with binauth={switch}"),
            "reboot without it",
        ),
        None if status.hooks_live => Check::passed(
            "hooks",
            format!("the hooks are live, in {} mode", status.mode),
        ),
        None => Check::failed(
            "hooks",
            "the hooks do not run",
            "mend the kernel settings above",
        ),
    }
}

/// Going without a TPM is a choice, not a fault.
fn tpm(status: &Status) -> Check {
    const LOST: &str = "the host key is on disk, so an offline edit or roll-back of the store \
                        can go unseen";
    if status.tpm_key {
        Check::passed(
            "tpm",
            "the host key is sealed to the TPM, which also exposes a roll-back",
        )
    } else if std::path::Path::new(paths::TPM).exists() {
        Check {
            fix: Some("run `binauth rekey` to seal the key".into()),
            ..Check::passed("tpm", format!("the TPM is unused: {LOST}"))
        }
    } else {
        Check::passed(
            "tpm",
            format!("there is no TPM 2.0: {LOST}, and `attest` has no quote"),
        )
    }
}

fn essentials(refused: &[RawPath]) -> Check {
    if refused.is_empty() {
        return Check::passed(
            "essentials",
            "all that is needed to log in and administer the host is enrolled",
        );
    }
    let words = refused
        .iter()
        .map(|path| shell_word(path.as_bytes()))
        .collect::<Vec<_>>()
        .join(" ");
    Check::failed(
        "essentials",
        format!(
            "the policy refuses {} needed to administer the host",
            counted(refused.len(), "file")
        ),
        format!("check each with `binauth explain`, then: binauth enroll {words}"),
    )
}
