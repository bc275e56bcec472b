//! The start of `binauth install`.

use anyhow::Context;
use binauth_common::profile::Features;
use binauth_host::inspect;

use super::caller::Caller;
use crate::{
    control::protocol::{Declined, Options},
    daemon::context::Daemon,
    enforcer::{Now, Refusal},
};

/// Declines what would otherwise be declined only after the command has changed the host.
pub(super) fn begin(
    daemon: &Daemon,
    caller: Caller,
    scripts: &[i32],
    options: &Options,
) -> anyhow::Result<()> {
    let state = daemon.enforcer.state();
    if state.is_sealed(Now::read()) {
        return Err(Refusal::Sealed.into());
    }
    if let Some(cause) = &state.storage.fallback {
        return Err(Refusal::Fallback(cause.clone()).into());
    }
    if state.config.history.require_comment && options.comment.is_none() {
        return Err(Refusal::NeedsComment.into());
    }
    let prober = daemon.enforcer.prober.get();
    let Some(prober) = prober.filter(|_| state.features().has_any(Features::INSTALLERS)) else {
        let message =
            "the hooks that follow an installer are not attached; `binauth status` says why";
        return Err(Declined(message.into()).into());
    };
    let installer = caller.pid as u32;
    daemon.installs.begin(installer)?;
    for &descriptor in scripts {
        inspect::open_regular(&inspect::descriptor_path(caller.pid, descriptor))
            .and_then(|script| prober.attribute(&script, installer))
            .context("cannot read the command's script")?;
    }
    Ok(())
}
