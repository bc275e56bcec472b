//! `binauth node`: runs binauthd for a Kubernetes node, from a privileged pod.
//!
//! One thread joins the host's mounts and starts the daemon there. The process itself stays in the
//! container, so that `kubectl exec` finds the image and the daemon can follow the ConfigMap.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
};

use anyhow::{Context, ensure};
use binauth_host::{
    child,
    files::{self, read_small},
    node, sys,
};
use binauth_kernel::fitness;
use binauth_policy::{Edit, Policy, paths, text::counted};
use binauth_service::history::{self, Act};
use binauth_service::store::{Store, StorePaths};
use binauth_sources::{installed, record_details::complete};
use binauth_trust::{bundle::Applied, signature::Certificate};
use indicatif::ProgressBar;
use rustix::{
    process::{Pid, Signal, kill_process},
    thread::move_into_link_name_space,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::spawn_blocking,
};

use super::{exit::Outcome, output::warn};

const ENABLED_SERVICE: &str = "/etc/systemd/system/sysinit.target.wants/binauthd.service";
const CONTAINER_HOST: &str = include_str!("../../../packaging/profiles/container-host.toml");
const BOOT_UNIT_TEXT: &str = include_str!("../../../packaging/kubernetes/binauth-node.service");
const BOOT_UNIT: &str = "/etc/systemd/system/binauth-node.service";
const ENABLED_BOOT_UNIT: &str = "/etc/systemd/system/sysinit.target.wants/binauth-node.service";
/// Beside the unit, since /usr may be read-only and /var may run nothing.
const BOOT_PROGRAM: &str = "/etc/binauth/binauthd";
/// Set by the DaemonSet, and so for `kubectl exec` too.
const IN_POD: &str = "BINAUTH_NODE";
const SIGNERS: &str = "signers.pem";
const SETTINGS: &str = "config.toml";

#[derive(Debug, clap::Args)]
pub(crate) struct Node {
    /// The mounted ConfigMap: signers.pem, and optionally config.toml and bundle
    directory: PathBuf,
}

/// What was read in the container. Its paths lead there from the host too.
struct Pod {
    config_map: PathBuf,
    daemon: PathBuf,
    /// Needed only until the node has a bundle.
    signers: anyhow::Result<Vec<Certificate>>,
    settings: Vec<u8>,
}

impl Node {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        let pod = Pod::read(&self.directory)?;
        let start = thread::spawn(move || {
            enter_host()?;
            let mut daemon = Command::new(&pod.daemon);
            daemon.env(
                child::CLI_VARIABLE,
                format!("/proc/{}/exe", std::process::id()),
            );
            // Its children are on the node already.
            daemon.env_remove(IN_POD);
            pod.set_up_host()?;
            daemon.spawn().context("cannot start binauthd")
        });
        let daemon = start
            .join()
            .map_err(|_| anyhow::anyhow!("cannot set the host up"))??;
        sys::release_free_memory();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(supervise(daemon))
    }
}

/// In the pod, moves this process into the node's mounts, so that `kubectl exec` commands see the
/// node's files.
pub(super) fn leave_pod() -> anyhow::Result<()> {
    std::env::var_os(IN_POD).map_or(Ok(()), |_| enter_host())
}

/// Enters the host's mount namespace, and its cgroup namespace so that other processes' cgroups
/// have their full paths.
fn enter_host() -> anyhow::Result<()> {
    const UNPRIVILEGED: &str = "cannot enter the host's mounts; the pod must be privileged";
    let open = |kind| File::open(format!("/proc/1/ns/{kind}")).context(UNPRIVILEGED);
    let (mounts, cgroups) = (open("mnt")?, open("cgroup")?);
    ensure!(
        mounts.metadata()?.ino() != fs::metadata("/proc/self/ns/mnt")?.ino(),
        "this is for a pod with `hostPID: true`; on a host, run `binauth init`"
    );
    sys::unshare_working_directory()?;
    [mounts, cgroups]
        .iter()
        .try_for_each(|space| move_into_link_name_space(space.as_fd(), None))
        .context(UNPRIVILEGED)
}

async fn supervise(mut daemon: Child) -> anyhow::Result<Outcome> {
    let pid = Pid::from_child(&daemon);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut ending = spawn_blocking(move || daemon.wait());
    let status = loop {
        tokio::select! {
            status = &mut ending => break status??,
            // Fails only if it has just ended.
            _ = terminate.recv() => drop(kill_process(pid, Signal::TERM)),
        }
    };
    ensure!(status.success(), "binauthd ended ({status})");
    Ok(Outcome::Success)
}

/// The edits that have `policy` trust exactly these for bundles.
fn trusting(policy: &Policy, signers: &[Certificate]) -> anyhow::Result<Vec<Edit>> {
    let old = binauth_trust::TrustStore::of(policy)?;
    let mut new = old.clone();
    new.set_bundle_signers(signers);
    Ok(new.edits_since(&old)?)
}

impl Pod {
    fn read(directory: &Path) -> anyhow::Result<Self> {
        let from_host = |path: &Path| -> io::Result<_> {
            let mut through_us = PathBuf::from(format!("/proc/{}/root", std::process::id()));
            through_us
                .as_mut_os_string()
                .push(std::path::absolute(path)?);
            Ok(through_us)
        };
        let settings = directory.join(SETTINGS);
        Ok(Self {
            signers: binauth_sources::signed::files::certificates(&[directory.join(SIGNERS)]),
            settings: if settings.exists() {
                read_small(&settings)?
            } else {
                Vec::new()
            },
            config_map: from_host(directory)?,
            daemon: from_host(&std::env::current_exe()?.with_file_name("binauthd"))?,
        })
    }

    fn set_up_host(self) -> anyhow::Result<()> {
        fitness::require(fitness::settings().into_iter().chain([fitness::btf()]))?;
        ensure!(
            fs::symlink_metadata(ENABLED_SERVICE).is_err(),
            "this node has binauthd.service; give it a `bundle.source`, and keep the DaemonSet off it"
        );
        self.configure()
            .with_context(|| format!("cannot configure the node in {}", paths::CONFIG_DIR))?;
        if let Err(error) = self.enforce_from_boot() {
            warn(format_args!(
                "warning: after a reboot, this node enforces only once the pod is up: {error}"
            ));
        }
        // Some nodes keep /var and lose /etc at each boot.
        if StorePaths::host().hold_a_store() && !Path::new(paths::KEY).try_exists()? {
            let lost = Path::new(paths::STORE_DIR).with_added_extension("without-key");
            files::remove(&lost)?;
            files::rename(paths::STORE_DIR.as_ref(), &lost)?;
            warn("warning: the host key is gone, so this node starts afresh from its bundle");
        }
        if StorePaths::host().hold_a_store() {
            let (mut store, mut policy) = Store::open(StorePaths::host())?;
            store.warnings().for_each(warn);
            // Until a bundle names the signers, a wrong certificate could be mended in no other way.
            if Applied::of(&policy)?.is_none() {
                let delta = policy.plan(trusting(&policy, &self.signers?)?)?;
                if !delta.is_empty() {
                    history::commit_without_daemon(
                        &mut store,
                        &mut policy,
                        Act::Edit,
                        delta,
                        None,
                    )?;
                }
            }
            return Ok(());
        }
        let mut policy = Policy::default();
        let signers = trusting(&policy, &self.signers?)?;
        // An image-based node has no packages, and its bundle lists its files.
        let mut scanned = match installed::managers().next() {
            Some(_) => installed::scan(&ProgressBar::hidden())?,
            None => Default::default(),
        };
        complete(scanned.records.iter_mut());
        policy.apply(&policy.plan(scanned.records.into_iter().map(Edit::Add).chain(signers))?);
        let files = counted(policy.record_count(), "file");
        history::create_store(StorePaths::host(), policy, None)?
            .warnings()
            .for_each(warn);
        warn(format_args!(
            "set this node up in audit mode: enrolled {files} of its packages, and left out {}",
            scanned.skipped.len()
        ));
        Ok(())
    }

    /// Leaves a copy of binauthd on the node, and a unit that attaches the stored policy with it.
    fn enforce_from_boot(&self) -> io::Result<()> {
        let (unit, link) = (Path::new(BOOT_UNIT), Path::new(ENABLED_BOOT_UNIT));
        if !Path::new("/run/systemd/system").exists() {
            return Err(io::Error::other("it has no systemd"));
        }
        fs::create_dir_all(link.parent().unwrap_or(link))?;
        files::replace(BOOT_PROGRAM.as_ref(), |copy| {
            copy.get_ref()
                .set_permissions(Permissions::from_mode(0o700))?;
            io::copy(&mut File::open(&self.daemon)?, copy)
        })?;
        files::replace(unit, |file| {
            file.get_ref()
                .set_permissions(Permissions::from_mode(0o644))?;
            file.write_all(BOOT_UNIT_TEXT.as_bytes())
        })?;
        files::remove(link)?;
        symlink(unit, link)
    }

    fn configure(&self) -> io::Result<()> {
        // As binauthd.service has it.
        rustix::process::umask(0o077.into());
        fs::create_dir_all(paths::STATE_DIR)?;
        let drop_ins = Path::new(paths::CONFIG_DIR).join("conf.d");
        fs::create_dir_all(&drop_ins)?;
        fs::create_dir_all(paths::RUN_DIR)?;
        files::remove(paths::CONFIG_MAP.as_ref())?;
        symlink(&self.config_map, paths::CONFIG_MAP)?;
        let runtimes = node::runtimes();
        let runtimes = toml::Value::from(
            runtimes
                .iter()
                .filter_map(|path| path.to_str())
                .collect::<Vec<_>>(),
        );
        let defaults = format!(
            "# Written by `binauth node` at each start.\n\
             bundle.source = \"{}/bundle\"\n\
             bundle.interval = \"30s\"\n\
             metrics.listen = \"0.0.0.0:9746\"\n\
             self_copying = {runtimes}\n",
            paths::CONFIG_MAP
        );
        for (name, text) in [
            ("00-node.toml", CONTAINER_HOST.as_bytes()),
            ("01-node.toml", defaults.as_bytes()),
            ("node.toml", &self.settings),
        ] {
            files::replace(&drop_ins.join(name), |file| file.write_all(text))?;
        }
        Ok(())
    }
}
