//! The `binauthd` command.

use std::process::ExitCode;

use binauth_service::daemon::{self, Task};
use binauth_sources::baseline;
use clap::Parser;

/// The binauth service. It loads the policy into the kernel, which enforces it with or without
/// this process
#[derive(Debug, Parser)]
#[command(name = "binauthd", version)]
pub(crate) struct Arguments {
    /// Stop enforcing: remove the hooks, set the stored mode to audit, and exit
    #[arg(long)]
    detach: bool,
    /// Attach the hooks for the rest of the boot, and exit. Run for the initramfs
    #[arg(long, hide = true, conflicts_with = "detach")]
    early: bool,
    /// The same, with containers. Run at the boot of a Kubernetes node
    #[arg(long, hide = true, conflicts_with_all = ["detach", "early"])]
    before_pod: bool,
}

/// Runs the service as the process's arguments ask.
pub fn main() -> ExitCode {
    daemon::stand_in_for_init();
    daemon::main(match Arguments::parse() {
        Arguments { detach: true, .. } => Task::Detach,
        Arguments { early: true, .. } => Task::AttachEarly,
        Arguments {
            before_pod: true, ..
        } => Task::AttachForNode,
        _ => Task::Serve(baseline::fallback),
    })
}
