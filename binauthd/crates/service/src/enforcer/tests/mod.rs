//! The enforcer with a real store, and with a kernel, mounts and a clock that the tests control.

mod commit;
mod disk;
mod fake;
mod history;
mod plan;
mod seal;
mod temporary;
mod undo;
mod upkeep;

use std::{
    collections::BTreeSet,
    fs,
    io::Cursor,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use binauth_common::rules::{Filesystem, Trust};
use binauth_host::filesystems::Filesystems;
use binauth_policy::{
    Digest, Edit, FileFacts, Item, Mode, Mounts, Policy, Privileges,
    config::Config,
    testing::{policy, record},
};
use binauth_trust::{
    TrustStore,
    bundle::{Bundle, Envelope, Host, Manifest},
    signature::{Certificate, Claims, Signer},
};
use jiff::SignedDuration;
use tempfile::TempDir;

pub(crate) use self::fake::FakeKernel;
use super::{
    Action, Change, Enforcer, Environment, Now, Refusal, State, Storage,
    lockout::{Essential, Essentials},
    seal::Seal,
};
use crate::{
    control::protocol::{Options, Summary},
    history::{Actor, HEAD, Head},
    store::{Store, StorePaths},
};

const SEALED: &str = "profile.host.sealed = true";
const ROOT: &str = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n";
/// The one file that the administrator cannot do without, and its content.
const SHELL: (&str, &str) = ("/usr/bin/sh", "sh");

/// The first is trusted for bundles from the start.
static SIGNERS: LazyLock<[Signer; 2]> = LazyLock::new(|| {
    let directory = test_support::pki("signer old old; signer new new");
    ["old", "new"].map(|name| {
        let read = |suffix| fs::read(directory.path().join(name).with_extension(suffix)).unwrap();
        Signer::new(&read("key"), Certificate::all_in(&read("pem")).unwrap()).unwrap()
    })
});

pub(crate) struct TestHost {
    pub(crate) home: TempDir,
    pub(crate) kernel: FakeKernel,
    /// Absent while no daemon runs.
    pub(crate) enforcer: Option<Enforcer<FakeKernel>>,
    environment: Environment,
    now: Now,
    mount_table: String,
    /// What the configuration files say.
    config: String,
}

impl TestHost {
    /// Enforcing, with a signer for bundles, the shell and `/opt/a`.
    pub(crate) fn new() -> Self {
        let mut host = Self {
            home: tempfile::tempdir().unwrap(),
            kernel: FakeKernel::default(),
            enforcer: None,
            environment: Environment {
                boot_id: "first".into(),
                is_command_line_genuine: true,
                is_at_packaged_path: true,
                ..Environment::default()
            },
            now: Now {
                wall: "2030-01-01T00:00Z".parse().unwrap(),
                boot: 1_000_000_000,
            },
            mount_table: ROOT.into(),
            config: String::new(),
        };
        let mut first = policy(&[SHELL, ("/opt/a", "A")]);
        first.apply(&first.plan(trusting(&first, &[0])).unwrap());
        fs::create_dir(host.run_directory()).unwrap();
        drop(Store::create(host.paths(), &first).unwrap());
        host.start().unwrap();
        host.submit(set_mode(Mode::Enforce, None)).unwrap();
        host
    }

    fn sealed() -> Self {
        let mut host = Self::new();
        host.reload(SEALED).unwrap();
        host
    }

    fn paths(&self) -> StorePaths {
        StorePaths {
            directory: self.home.path().join("store"),
            key: self.home.path().join("key/host.key"),
            tpm: self.home.path().join("no-tpm"),
            scratch: self.home.path().join("run/scratch"),
        }
    }

    fn filesystems(&self, config: &Config) -> Filesystems {
        let mounts = Mounts::parse(self.mount_table.as_bytes());
        let disk = Filesystem::new(Trust::CACHED, 0xef53);
        let local = mounts.iter().map(|mount| (mount.device, disk)).collect();
        Filesystems::new(mounts, local, config)
    }

    /// Starts a daemon in place of any that runs.
    fn start(&mut self) -> anyhow::Result<()> {
        self.enforcer = None;
        let (store, policy) = Store::open(self.paths())?;
        let seal = Seal::in_force(&policy, &self.environment)?;
        let config = Config::from_text(seal.as_ref().map_or(&self.config, |seal| &seal.config))?;
        let config = config.with_bundle(&binauth_trust::bundle::profiles((&policy).into())?)?;
        let filesystems = self.filesystems(&config);
        let mut state = State::new(self.environment.clone(), config, filesystems);
        state.seal_lifted_until = seal.map_or(0, |seal| seal.lifted_until(&self.environment));
        let storage = Storage::Store(store.into());
        let enforcer = self.enforcer.insert(Enforcer::new(
            self.kernel.clone(),
            storage,
            policy,
            state,
            self.now,
        ));
        enforcer.attach_first_hooks()?;
        enforcer.do_housekeeping(!self.environment.is_restart, self.now);
        self.environment.is_restart = true;
        Ok(())
    }

    /// Leaves the new boot without a daemon.
    fn reboot(&mut self) {
        (self.enforcer, self.kernel) = (None, FakeKernel::default());
        fs::remove_dir_all(self.run_directory()).unwrap();
        fs::create_dir(self.run_directory()).unwrap();
        self.environment.boot_id.push('+');
        self.environment.is_restart = false;
        self.now.boot = 1_000_000_000;
    }

    fn wait(&mut self, seconds: u32) {
        self.now.wall += SignedDuration::from_secs(seconds.into());
        self.now.boot += u64::from(seconds) * 1_000_000_000;
    }

    fn enforcer(&mut self) -> &mut Enforcer<FakeKernel> {
        self.enforcer.as_mut().unwrap()
    }

    pub(super) fn state(&self) -> std::sync::Arc<State> {
        self.enforcer.as_ref().unwrap().published.state()
    }

    fn policy(&self) -> Policy {
        self.enforcer.as_ref().unwrap().published.policy().clone()
    }

    /// The policy's items, but for the one that every change replaces.
    fn items(&self) -> BTreeSet<Item> {
        let mut items = self.policy().items;
        items.retain(|item| !HEAD.is(item));
        items
    }

    fn has(&self, path: &str) -> bool {
        self.policy()
            .records_at(&path.as_bytes().into())
            .next()
            .is_some()
    }

    fn change(&mut self, change: Change) -> anyhow::Result<Summary> {
        let (now, filesystems) = (self.now, self.state().filesystems.clone());
        let essentials = || {
            let facts = FileFacts {
                place: filesystems.mounts.place_of(SHELL.0.as_ref()).unwrap(),
                sha256: Digest::of(SHELL.1.as_bytes()),
                size: SHELL.1.len() as u64,
                privileges: Privileges::default(),
            };
            Essentials(vec![Essential {
                path: SHELL.0.as_bytes().into(),
                facts,
                container: None,
            }])
        };
        Ok(self.enforcer().change(change, now, &essentials)?.summary)
    }

    fn submit(&mut self, action: Action) -> anyhow::Result<Summary> {
        self.change(by_root(action, Options::default()))
    }

    fn reload(&mut self, text: &str) -> anyhow::Result<Summary> {
        self.submit(reload(text))
            .inspect(|_| self.config = text.into())
    }

    fn unseal(&mut self, seconds: u32) -> anyhow::Result<Summary> {
        let challenge = self.enforcer().challenge(seconds)?;
        self.submit(Action::Unseal(sign(&challenge, 0)))
    }

    /// As `status` and `explain` do.
    fn refresh(&mut self) {
        let (filesystems, now) = (self.filesystems(&self.state().config), self.now);
        self.enforcer().refresh(filesystems, now);
    }

    fn periodic_check(&mut self) {
        let now = self.now;
        self.enforcer().periodic_check(now);
    }

    fn run_directory(&self) -> PathBuf {
        self.home.path().join("run")
    }

    /// As [`Self::with_broken_store`], and /run cannot take a change either.
    fn with_nowhere_to_write<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        fs::remove_dir_all(self.run_directory()).unwrap();
        let result = self.with_broken_store(work);
        fs::create_dir(self.run_directory()).unwrap();
        result
    }

    /// Has every write to the snapshot on disk fail while `work` runs.
    fn with_broken_store<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (snapshot, aside) = (self.snapshot(), self.home.path().join("aside"));
        // Not even root can open a directory for writing.
        fs::rename(&snapshot, &aside).unwrap();
        fs::create_dir(&snapshot).unwrap();
        let result = work(self);
        fs::remove_dir(&snapshot).unwrap();
        fs::rename(aside, snapshot).unwrap();
        result
    }

    fn snapshot(&self) -> PathBuf {
        self.paths().directory.join("snapshot")
    }

    /// The store, the published policy and the kernel all hold the same.
    #[track_caller]
    fn assert_in_step(&self) {
        let (policy, state) = (self.policy(), self.state());
        assert_eq!(Store::peek(&self.paths()).unwrap(), policy);
        let maps = self.kernel.maps();
        let fresh = fake::compile(
            policy.items.iter(),
            &state.filesystems.mounts,
            &state.config.profiles,
        );
        assert!(maps.rules == fresh, "the kernel has other rules");
        assert_eq!(maps.profiles, state.config.profiles);
        let enforces = binauth_common::state::ModeWord(maps.mode).enforces(self.now.boot);
        let is_on = self.environment.switch.is_none();
        assert_eq!(
            enforces,
            is_on && policy.mode().mode_at(self.now.wall) == Mode::Enforce
        );
        assert_eq!(state.kernel_fault, None);
        self.assert_history_whole();
    }
}

fn by_root(action: Action, options: Options) -> Change {
    Change::new(action, options, Actor::daemon())
}

fn enroll(path: &str, content: &str) -> Action {
    Action::Edit(vec![Edit::Replace(record(path, content))])
}

fn revoke((path, content): (&str, &str)) -> Action {
    Action::Edit(vec![Edit::Remove(record(path, content))])
}

fn set_mode(mode: Mode, seconds: Option<u32>) -> Action {
    Action::SetMode { mode, seconds }
}

fn reload(text: &str) -> Action {
    Action::Reload(Config::from_text(text).unwrap().into())
}

/// The edits that have `policy` trust exactly these of [`SIGNERS`] for bundles.
fn trusting(policy: &Policy, signers: &[usize]) -> Vec<Edit> {
    let old = TrustStore::of(policy).unwrap();
    let mut new = old.clone();
    new.set_bundle_signers(
        &signers
            .iter()
            .map(|&index| SIGNERS[index].chain.leaf.clone())
            .collect::<Vec<_>>(),
    );
    new.edits_since(&old).unwrap()
}

fn sign(text: &str, signer: usize) -> Vec<u8> {
    SIGNERS[signer]
        .detached(Cursor::new(text), &Claims::default())
        .unwrap()
}

/// One with `/opt/bundled` and a ban.
fn bundle(manifest: Manifest, signer: usize) -> Action {
    let items = [
        Item::Record(record("/opt/bundled", "B")),
        Item::Ban(Digest::of(b"banned")),
    ]
    .into();
    let bundle = Bundle { manifest, items };
    Action::ApplyBundle {
        envelope: Envelope::open(&bundle.sign(&SIGNERS[signer]).unwrap()).unwrap(),
        items: bundle.into_local_items(&Default::default(), Path::to_owned),
        host: Host {
            roles: Default::default(),
            position: 0,
            now: "2030-01-01T00:00Z".parse().unwrap(),
        },
    }
}

fn serial(serial: u64) -> Manifest {
    Manifest {
        serial,
        ..Manifest::default()
    }
}

#[track_caller]
fn refusal(result: anyhow::Result<Summary>) -> Refusal {
    result.unwrap_err().downcast().unwrap()
}
