//! `binauth hook boot`: whether a boot in which binauthd did not start may go on. The script
//! `packaging/hold-boot` acts on the answer.

use std::{
    io::{self, Write},
    path::Path,
};

use binauth_host::{boot, config, systemd};
use binauth_policy::{Mode, config::IfUnenforceable, paths, text::printable};
use binauth_service::{control::Client, store::StorePaths};
use jiff::Timestamp;

/// Prints `hold` or `continue`, and then what to tell those who log in, if anything.
pub(super) fn run() -> io::Result<()> {
    let mode = StorePaths::host()
        .noted_mode()
        .map(|setting| setting.mode_at(Timestamp::now()));
    if mode != Some(Mode::Enforce)
        || boot::switch().is_some()
        || Path::new(paths::BOOT_CLEARED).exists()
    {
        return writeln!(io::stdout(), "continue");
    }
    let (verdict, outcome) = match if_unenforceable() {
        IfUnenforceable::Hold => ("hold", boot::HELD),
        IfUnenforceable::Continue => ("continue", "the boot went on, as `if_unenforceable` says"),
    };
    let cause = printable(&cause().unwrap_or_else(|| "`binauth doctor` says why".into()));
    // The initramfs may have attached the core.
    let state = if binauth_kernel::are_hooks_pinned() {
        "binauthd did not start"
    } else {
        "this host is NOT enforcing"
    };
    writeln!(
        io::stdout(),
        "{verdict}\nbinauth: {state}: {cause}.\nbinauth: {outcome}."
    )
}

/// From the files as they are now, since editing them is one way to release a boot.
fn if_unenforceable() -> IfUnenforceable {
    let config =
        config::load(paths::CONFIG_DIR.as_ref()).unwrap_or_else(|_| config::stand_in(|_| true).0);
    config.if_unenforceable
}

fn cause() -> Option<String> {
    match Client::connect().and_then(|client| client.status()) {
        Ok(status) => status.warnings.into_iter().next(),
        Err(_) => systemd::why_down(),
    }
}
