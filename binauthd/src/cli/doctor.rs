//! `binauth doctor`.

use super::{doctor_profiles, exit::Outcome, output::Output};
use crate::{
    config::Config,
    control::{
        Client,
        protocol::{Request, Status},
    },
    host::{
        fitness::{self, Check},
        node, service,
    },
    paths,
    policy::RawPath,
    text::{counted, shell_word},
};

pub(crate) fn run(output: Output) -> anyhow::Result<Outcome> {
    let mut checks = Vec::from(fitness::settings());
    checks.extend([fitness::btf(), config(), boot()]);
    match Client::connect().and_then(|client| Ok((client.status()?, client))) {
        Ok((status, client)) => {
            checks.push(hooks(&status));
            checks.push(tpm(&status));
            checks.extend(doctor_profiles::checks(&status));
            let fix = "see `journalctl -u binauthd` and /usr/share/doc/binauth/docs/recovery.md; a restart clears a past fault";
            checks.extend(
                status
                    .warnings
                    .into_iter()
                    .map(|warning| Check::failed("daemon", warning, fix)),
            );
            if rustix::process::geteuid().is_root() {
                checks.push(essentials(&client.list(&Request::RefusedEssentials)?));
            }
        }
        Err(error) => checks.push(Check::failed(
            "daemon",
            error.to_string(),
            "see `journalctl -u binauthd` if it does not start",
        )),
    }
    for check in &checks {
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
    match Config::load(paths::CONFIG_DIR.as_ref()) {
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
    } else if service::is_enabled() {
        Check::passed("service", "binauthd starts at boot")
    } else {
        Check::failed(
            "service",
            "binauthd does not start at boot",
            "run `binauth init`",
        )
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
    let words = Vec::from_iter(refused.iter().map(|path| shell_word(path.as_bytes()))).join(" ");
    Check::failed(
        "essentials",
        format!(
            "the policy refuses {} needed to administer the host",
            counted(refused.len(), "file")
        ),
        format!("check each with `binauth explain`, then: binauth enroll {words}"),
    )
}
