//! Enforcement before the real init. The initramfs starts binauthd in its place, since hooks that
//! were attached any sooner would refuse the initramfs's own programs.

use std::{
    env,
    io::{self, Write},
    os::unix::process::CommandExt,
    process::Command,
    thread,
};

use anyhow::ensure;
use binauth_common::{profile::Features, state::ModeWord};
use binauth_host::{
    boot::{self, BootSwitch},
    config,
    filesystems::Filesystems,
};
use binauth_kernel::{Hooks, Setup, fitness};
use binauth_policy::{Mode, text::Escaped};

use crate::store::{Store, StorePaths};

/// Set by the initramfs to the real init.
const INIT: &str = "BINAUTH_INIT";

/// Returns only if this process is not standing in for init.
pub fn stand_in_for_init() {
    let (1, Some(init)) = (std::process::id(), env::var_os(INIT)) else {
        return;
    };
    // In a child, because the kernel panics when process 1 dies.
    let attached = Command::new("/proc/self/exe").arg("--early").status();
    if !attached.is_ok_and(|status| status.success()) {
        say("enforcement will not start before binauthd.service does");
    }
    let error = Command::new(&init)
        .args(env::args_os().skip(1))
        .env_remove(INIT)
        .exec();
    say(&format!(
        "cannot run {}: {error}. Boot with binauth=audit on the kernel command line to mend that",
        Escaped(init.as_encoded_bytes())
    ));
    loop {
        thread::park();
    }
}

/// Attaches all the rules that work without a daemon, but for the `postponed`. The root filesystem may
/// still be read-only.
pub(super) fn attach(postponed: Features) -> anyhow::Result<()> {
    ensure!(
        !binauth_kernel::are_hooks_pinned(),
        "the hooks are attached already"
    );
    let switch = boot::switch();
    if switch == Some(BootSwitch::Off) {
        return Ok(());
    }
    fitness::require(fitness::settings())?;
    let policy = Store::peek(&StorePaths::host())?;
    let filesystems = Filesystems::read(&config::in_force()?)?;
    // The clock may not be set yet, so a mode with a deadline waits for the daemon.
    let mode = policy.mode();
    let enforces = switch.is_none() && [mode.mode, mode.final_mode()] == [Mode::Enforce; 2];
    let setup = Setup {
        policy: (&policy).into(),
        filesystems: &filesystems,
        mode: ModeWord::new(enforces, 0, enforces),
        upcoming: None,
        cache_capacity: 0,
        postponed: Features::BY_PROGRAM.union(postponed),
        never_enforces: switch.is_some(),
        seal_lifted_until: 0,
        runs_self_tests: false,
    };
    Ok(Hooks::attach(&setup, |_, _| {}).map(drop)?)
}

fn say(message: &str) {
    let _ = writeln!(io::stderr(), "binauth: {message}");
}
