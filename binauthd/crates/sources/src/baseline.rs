//! The policy that a host can be given without asking anyone: the first one, and the fallback.

use binauth_host::essentials;
use binauth_policy::{Edit, ModeSetting, Policy, RawPath, Record};
use indicatif::ProgressBar;
use tracing::warn;

use crate::{Skipped, installed, record_details::complete, tree};

pub struct Baseline {
    pub policy: Policy,
    /// Packaged code that was left out.
    pub skipped: Vec<Skipped>,
}

impl Baseline {
    /// The installed packages' code that matches their checksums, and binauth itself.
    pub fn of_packages(progress: &ProgressBar) -> anyhow::Result<Self> {
        let mut scanned = installed::scan(progress)?;
        // No package owns binauth itself after `cargo install`.
        let exe = std::env::current_exe()?;
        if scanned
            .records
            .iter()
            .all(|record| record.path.as_path() != exe)
        {
            let own = ["binauth", "binauthd"].map(|name| exe.with_file_name(name));
            let own = tree::scan(&own, None, &ProgressBar::hidden());
            scanned.records.extend(own.records);
        }
        let mut baseline = Self {
            policy: Policy::default(),
            skipped: scanned.skipped,
        };
        baseline.add(scanned.records)?;
        Ok(baseline)
    }

    /// Sets the mode. Enforcing must not lock the administrator out, so that also adds what logging
    /// in needs, as it is on disk. Gives those of its files that no package vouches for.
    pub fn set_mode(&mut self, setting: ModeSetting) -> anyhow::Result<Vec<RawPath>> {
        let mut unvouched = Vec::new();
        if setting.ever_enforces() {
            unvouched = tree::scan(&essentials::find(), None, &ProgressBar::hidden()).records;
            unvouched.retain(|record| self.policy.records_at(&record.path).next().is_none());
        }
        let paths: Vec<_> = unvouched.iter().map(|record| record.path.clone()).collect();
        self.skipped.retain(|item| !paths.contains(&item.path));
        self.add(unvouched)?;
        self.policy.apply(&self.policy.plan_mode(setting));
        self.policy.serial = 1;
        Ok(paths)
    }

    fn add(&mut self, mut records: Vec<Record>) -> anyhow::Result<()> {
        complete(records.iter_mut());
        let delta = self.policy.plan(records.into_iter().map(Edit::Add))?;
        self.policy.apply(&delta);
        Ok(())
    }
}

/// The policy that stands in for a store that cannot be used.
pub fn fallback(setting: ModeSetting) -> anyhow::Result<Policy> {
    let mut baseline = Baseline::of_packages(&ProgressBar::hidden())?;
    for path in baseline.set_mode(setting)? {
        warn!("the fallback policy allows {path} unverified, as logging in needs it");
    }
    Ok(Policy {
        serial: 0,
        ..baseline.policy
    })
}
