//! A change that brings other profiles with it, as a bundle may.

use anyhow::Context;
use binauth_host::filesystems::Filesystems;
use binauth_policy::{Delta, config::Config};
use binauth_trust::bundle;

use super::{core::Core, startup};
use crate::control::protocol::Declined;

pub(super) struct Reconfiguration {
    pub(super) config: Config,
    pub(super) filesystems: Filesystems,
}

impl Core {
    /// What `delta` does to the configuration, if anything.
    pub(super) fn reconfiguration(&self, delta: &Delta) -> anyhow::Result<Option<Reconfiguration>> {
        let text = bundle::profiles_after(delta)?;
        let Some(text) = text.filter(|text| *text != self.config.from_bundle) else {
            return Ok(None);
        };
        let config =
            (self.config.with_bundle(&text)).map_err(|error| Declined(error.to_string()))?;
        let filesystems = Filesystems::read(&config).context("cannot read the mount table")?;
        Ok(Some(Reconfiguration {
            config,
            filesystems,
        }))
    }

    /// One new set of hooks brings the records, the profiles and the mode together. It is proven
    /// before the store changes, so profiles that this kernel cannot have never reach the next boot.
    pub(super) fn apply_with(
        &mut self,
        delta: &Delta,
        mut other: Reconfiguration,
    ) -> anyhow::Result<()> {
        let mut swap = |core: &mut Self| {
            std::mem::swap(&mut core.config, &mut other.config);
            std::mem::swap(&mut core.filesystems, &mut other.filesystems);
        };
        let mut earlier = self.policy.clone();
        swap(self);
        self.policy.apply(delta);
        let attached = match self.hooks {
            Some(_) => self
                .attach(None, 0)
                .context("cannot put the bundle's profiles in force"),
            None => Ok(()),
        };
        let is_attached = attached.is_ok();
        let stored = attached.and_then(|()| self.storage.commit(&mut earlier, delta));
        self.policy = earlier;
        if let Err(fault) = stored {
            swap(self);
            if is_attached && self.hooks.is_some() {
                self.rebuild_kernel(0)?;
            }
            return Err(fault.context("nothing was changed"));
        }
        startup::remember(&self.config);
        self.push_mode();
        self.keep_seal();
        Ok(())
    }
}
