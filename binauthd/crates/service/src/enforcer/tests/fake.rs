//! A kernel in memory. Like the real one, it outlives the daemon and is changed in place.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use binauth_common::{rules::Rule, state::ModeWord};
use binauth_host::{filesystems::Filesystems, sync::lock};
use binauth_kernel::{Canary, HookStatus, Kernel, SealMark, Setup, Statistics};
use binauth_policy::{Compiler, Delta, Item, Mounts, Policy, Preview, Profiles};
use bytemuck::Zeroable;

/// Each rule, with the number of items that call for it.
pub(crate) type Rules = HashMap<Rule, usize>;
type Intercept = Arc<dyn Fn(&str) -> anyhow::Result<()> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Maps {
    pub(crate) rules: Rules,
    pub(crate) profiles: Arc<Profiles>,
    pub(crate) mode: u64,
    pub(crate) seal_lifted_until: u64,
    pub(crate) mark: Option<SealMark>,
    pub(crate) is_full: bool,
    pub(crate) is_inert: bool,
    pub(crate) is_crowded: bool,
    pub(crate) attach_attempts: usize,
    intercept: Option<Intercept>,
}

#[derive(Clone, Default)]
pub(crate) struct FakeKernel {
    maps: Arc<Mutex<Maps>>,
    hooks: Option<HookStatus>,
}

pub(crate) fn compile<'a>(
    items: impl Iterator<Item = &'a Item>,
    mounts: &Mounts,
    profiles: &Profiles,
) -> Rules {
    let compiler = Compiler {
        key: [1, 2],
        mounts,
        profiles,
    };
    let mut rules = Rules::new();
    for rule in items
        .filter_map(|item| compiler.item(item))
        .flat_map(|compiled| compiled.rules)
    {
        *rules.entry(rule).or_default() += 1;
    }
    rules
}

impl Maps {
    fn exchange(&mut self, added: Rules, removed: Rules) {
        for (rule, count) in added {
            *self.rules.entry(rule).or_default() += count;
        }
        for (rule, count) in removed {
            *self.rules.get_mut(&rule).expect("a rule that is there") -= count;
        }
        self.rules.retain(|_, count| *count > 0);
    }
}

impl FakeKernel {
    pub(crate) fn maps(&self) -> MutexGuard<'_, Maps> {
        lock(&self.maps)
    }

    /// `intercept` runs at the start of each update, given its name. It may fail, panic or block.
    pub(crate) fn intercept(
        &self,
        intercept: impl Fn(&str) -> anyhow::Result<()> + Send + Sync + 'static,
    ) {
        self.maps().intercept = Some(Arc::new(intercept));
    }

    pub(crate) fn fail(&self, calls: &'static [&str]) {
        self.intercept(|call| {
            anyhow::ensure!(!calls.contains(&call), "{call} failed");
            Ok(())
        });
    }

    fn enter(&self, call: &str) -> anyhow::Result<MutexGuard<'_, Maps>> {
        let intercept = self.maps().intercept.clone();
        intercept.map_or(Ok(()), |intercept| intercept(call))?;
        Ok(self.maps())
    }
}

impl Kernel for FakeKernel {
    fn hooks(&self) -> Option<&HookStatus> {
        self.hooks.as_ref()
    }

    fn attach(&mut self, setup: &Setup<'_>) -> anyhow::Result<()> {
        self.maps().attach_attempts += 1;
        let mut maps = self.enter("attach")?;
        let Filesystems {
            mounts, profiles, ..
        } = setup.filesystems;
        maps.rules = compile(setup.policy.items(), mounts, profiles);
        (maps.profiles, maps.mode) = (profiles.clone(), setup.mode.0);
        maps.seal_lifted_until = setup.seal_lifted_until;
        (maps.is_full, maps.is_crowded) = (false, false);
        drop(maps);
        let features = profiles.features.without(setup.postponed);
        self.hooks = Some(HookStatus {
            features,
            ..HookStatus::default()
        });
        Ok(())
    }

    fn can_apply(&self, delta: &Delta, _: &Mounts) -> bool {
        delta.added.is_empty() || !self.maps().is_full
    }

    fn apply(&mut self, change: Preview<'_>, filesystems: &Filesystems) -> anyhow::Result<()> {
        let mut maps = self.enter("apply")?;
        let [added, removed] = [&change.delta.added, &change.delta.removed]
            .map(|items| compile(items.iter(), &filesystems.mounts, &maps.profiles));
        maps.exchange(added, removed);
        Ok(())
    }

    fn can_follow(&self, filesystems: &Filesystems) -> bool {
        self.hooks.is_none() || self.maps().profiles == filesystems.profiles
    }

    fn follow(&mut self, policy: &Policy, old: &Mounts, new: &Filesystems) -> anyhow::Result<()> {
        let mut maps = self.enter("follow")?;
        let [added, removed] =
            [&new.mounts, old].map(|mounts| compile(policy.items.iter(), mounts, &maps.profiles));
        maps.exchange(added, removed);
        Ok(())
    }

    fn set_mode(&mut self, mode: ModeWord, _: &Filesystems) {
        self.enter("set_mode").expect("that this cannot fail").mode = mode.0;
    }

    fn set_seal(&mut self, lifted_until: u64, mark: Option<SealMark>) -> anyhow::Result<()> {
        self.maps().seal_lifted_until = lifted_until;
        self.enter("set_seal")?.mark = mark;
        Ok(())
    }

    fn abandon_cache(&mut self, _: &Filesystems) -> anyhow::Result<()> {
        self.hooks
            .iter_mut()
            .for_each(|hooks| hooks.is_cache_stale = true);
        Ok(())
    }

    fn expire_tags(&mut self) {}

    fn canary(&self) -> Canary {
        if self.maps().is_inert {
            Canary::Unnoticed
        } else {
            Canary::Refused
        }
    }

    fn statistics(&self) -> Option<Statistics> {
        let mut statistics = Statistics {
            counters: Zeroable::zeroed(),
            usage: Zeroable::zeroed(),
            cache_capacity: 4,
        };
        statistics.usage.root = if self.maps().is_crowded { 4 } else { 0 };
        Some(statistics)
    }
}
