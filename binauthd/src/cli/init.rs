//! `binauth init`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use binauth_host::{config, files, systemd};
use binauth_kernel::fitness;
use binauth_policy::{Delta, ModeSetting, Policy, RawPath, paths, text::counted};
use binauth_service::{
    control::{
        Client,
        protocol::{self, Summary},
    },
    history::{self, Act},
    store::{Store, StoreError, StorePaths},
};
use binauth_sources::{Skipped, baseline::Baseline, tree};
use serde::Serialize;

use super::{
    change::{self, ChangeArgs},
    exit::{Outcome, Stop},
    left_out,
    output::{Output, progress, warn},
    unlisted,
};

/// Where code that no package owns is likely to matter.
const SYSTEM_DIRECTORIES: [&str; 7] = [
    "/bin",
    "/etc",
    "/lib",
    "/opt",
    "/sbin",
    "/usr",
    "/usr/local",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Init {
    /// Set aside a store that cannot be opened, and start afresh
    #[arg(long)]
    reset: bool,
    /// Use a store that was rolled back or replaced, and end the warning of that
    #[arg(long, conflicts_with = "reset")]
    accept_store: bool,
    /// Say what would be enrolled, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Say why, for the history
    #[arg(long, value_name = "TEXT", value_parser = protocol::comment, allow_hyphen_values = true)]
    comment: Option<String>,
}

#[derive(Default, Serialize)]
struct Report {
    #[serde(flatten)]
    summary: Summary,
    /// Altered packaged code, and code that no package owns.
    skipped: Vec<Skipped>,
}

impl Init {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        ensure!(
            rustix::process::geteuid().is_root(),
            "permission denied: only root may do this"
        );
        fitness::require(fitness::settings().into_iter().chain([fitness::btf()]))?;
        config::load(paths::CONFIG_DIR.as_ref())?;
        systemd::require_systemd()?;
        if self.accept_store && !self.dry_run {
            // Only a daemon that starts reads the notes of a loss.
            if StorePaths::host().noted_loss().is_some() {
                systemd::stop()?;
            }
            match Store::accept(StorePaths::host()) {
                // A daemon that runs has found nothing to accept.
                Err(StoreError::InUse) => {}
                accepted => {
                    let (mut store, mut policy) = accepted?;
                    let (nothing, comment) = (Delta::default(), self.comment.clone());
                    history::commit_without_daemon(
                        &mut store,
                        &mut policy,
                        Act::AcceptStore,
                        nothing,
                        comment,
                    )?;
                }
            }
        }
        if StorePaths::host().hold_a_store() {
            if !self.reset {
                return self.resume(output);
            }
            match Store::open(StorePaths::host()) {
                Ok(_) | Err(StoreError::InUse) => {
                    return Err(Stop::Declined("the store is sound, so it stays; to replace the policy use `binauth restore`".into()).into());
                }
                Err(_) => {}
            }
        }
        // Whoever mends a host that enforces its fallback policy does not mean to open it.
        let is_fallback = Path::new(paths::FALLBACK).exists();
        let setting = if is_fallback {
            StorePaths::host().noted_mode()
        } else {
            None
        };
        let setting = setting.unwrap_or_default();
        let (policy, skipped) = survey(setting)?;
        let added = policy.record_count();
        let summary = Summary {
            changed: true,
            dry_run: self.dry_run,
            added,
            serial: policy.serial,
            ..Summary::default()
        };
        if !self.dry_run {
            set_up(policy, self.comment.clone())?;
            if let Err(error) = enroll_unlisted(self.comment) {
                warn(format_args!(
                    "warning: {error:#}; repeat this with `binauth enroll --packages`"
                ));
            }
        }
        for line in left_out::describe(&skipped) {
            output.prose(line)?;
        }
        let files = counted(added, "file");
        let text = if self.dry_run {
            format!("Would enrol {files}. Nothing changed, as this is a dry run.")
        } else {
            let next = if setting.ever_enforces() {
                "The host goes on enforcing. `binauth restore FILE` brings back the rest of a backup."
            } else {
                "The hooks are live in audit mode. `binauth events` shows what they would refuse, and\n\
                 `binauth mode enforce` makes them refuse it."
            };
            format!(
                "Enrolled {files} that match the package manager's checksums. Those are kept on this host, so this\n\
                 assumes that it was sound.\n{next}"
            )
        };
        output.item(&Report { summary, skipped }, text)?;
        Ok(Outcome::Success)
    }

    /// On a host that has its policy, only makes sure of the service.
    fn resume(self, output: Output) -> anyhow::Result<Outcome> {
        let status = || Client::connect().and_then(|client| client.status());
        let is_fallback = status().is_ok_and(|status| status.fallback);
        let changed = !systemd::is_enabled() || status().is_err() || is_fallback;
        if changed && !self.dry_run {
            if is_fallback {
                // Fails with what is still wrong, and spares the daemon a restart.
                Store::open(StorePaths::host())?;
                systemd::stop()?;
            }
            systemd::install_unit_if_missing()?;
            systemd::enable_and_start()?;
        }
        if let Some(status) = status()
            .ok()
            .filter(|status| status.fallback && !self.dry_run)
        {
            anyhow::bail!("{}", status.warnings.join("; "));
        }
        let serial = status().map_or(0, |status| status.serial);
        let summary = Summary {
            changed,
            dry_run: self.dry_run,
            serial,
            ..Summary::default()
        };
        output.item(
            &Report {
                summary,
                skipped: vec![],
            },
            match (changed, self.dry_run) {
                (false, _) => "This host is set up already. Nothing changed.",
                (true, true) => {
                    "Would enable and start binauthd. Nothing changed, as this is a dry run."
                }
                (true, false) => {
                    "Enabled and started binauthd, with the policy that this host already had."
                }
            },
        )?;
        ensure!(
            self.dry_run || status()?.hooks_live,
            "the hooks are not live; `binauth doctor` says why"
        );
        Ok(Outcome::Success)
    }
}

/// The first policy, and the code that it leaves out.
fn survey(setting: ModeSetting) -> anyhow::Result<(Policy, Vec<Skipped>)> {
    let mut baseline = Baseline::of_packages(&progress("Checking packages"))?;
    for path in baseline.set_mode(setting)? {
        warn(format_args!(
            "no package vouches for {path}; it is enrolled because logging in needs it"
        ));
    }
    let Baseline {
        policy,
        mut skipped,
    } = baseline;
    let is_unaccounted = |path: &PathBuf| {
        let path = RawPath::from(path.as_path());
        policy.records_at(&path).next().is_none() && skipped.iter().all(|item| item.path != path)
    };
    let (unowned, _) = tree::runnable_files(&SYSTEM_DIRECTORIES.map(PathBuf::from), is_unaccounted);
    skipped.extend(
        unowned
            .iter()
            .map(|path| Skipped::new(path, "no package owns it")),
    );
    Ok((policy, skipped))
}

fn set_up(policy: Policy, comment: Option<String>) -> anyhow::Result<()> {
    let store = StorePaths::host();
    systemd::install_unit_if_missing()?;
    let was_enabled = systemd::is_enabled();
    systemd::stop()?;
    set_aside(&store)?;
    fs::create_dir_all(paths::CONFIG_DIR)
        .with_context(|| format!("cannot create {}", paths::CONFIG_DIR))?;
    let started = history::create_store(store.clone(), policy, comment)
        .map(|store| store.warnings().for_each(warn))
        .and_then(|()| systemd::enable_and_start());
    if started.is_err() && !was_enabled {
        // Leaves the host as it was, as far as that can be done.
        let _ = systemd::stop().and(systemd::disable());
        let _ = files::remove(&store.directory).and(files::remove(&store.key));
        store.forget_mode();
    }
    started
}

/// Keeps a damaged store, with its key, for whoever wants to know what happened to it.
fn set_aside(store: &StorePaths) -> anyhow::Result<()> {
    let suffix = format!("damaged-{}", jiff::Timestamp::now().as_second());
    for path in [&store.directory, &store.key]
        .into_iter()
        .filter(|path| Path::exists(path))
    {
        fs::rename(path, path.with_added_extension(&suffix))
            .with_context(|| format!("cannot set {} aside", path.display()))?;
    }
    Ok(())
}

fn enroll_unlisted(comment: Option<String>) -> anyhow::Result<()> {
    let edits = unlisted::all(&Client::connect()?)?;
    if !edits.is_empty() {
        let options = ChangeArgs {
            comment,
            ..ChangeArgs::default()
        };
        change::apply(edits, &options)?;
    }
    Ok(())
}
