//! Runs the installer as a child, and stays the ancestor of all that it starts.

use std::{io, process::Command};

use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, set_child_subreaper, wait,
};
use signal_hook::{
    consts::{SIGCHLD, SIGINT, SIGQUIT, SIGTERM},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
};

/// Gives the exit code that a shell would. A command that was interrupted has not succeeded,
/// whatever it says.
pub(super) fn run(command: &mut Command) -> io::Result<u8> {
    // The hooks know an installer's processes by their parents, so orphans must come to us.
    set_child_subreaper(Some(getpid()))?;
    // Before the handlers, so that it inherits which signals our caller ignores.
    let child = Pid::from_child(&command.spawn()?);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new([SIGCHLD, SIGINT, SIGQUIT, SIGTERM])?;
    let mut interruption = None;
    loop {
        let ended = reap(child)?;
        let received = match ended {
            Some(_) => signals.pending(),
            None => signals.wait(),
        };
        for signal in received.filter(|signal| signal.si_signo != SIGCHLD) {
            interruption = Some(signal.si_signo);
            // What comes from the terminal has gone to the child too.
            if signal.si_code != libc::SI_KERNEL
                && ended.is_none()
                && let Some(signal) = Signal::from_named_raw(signal.si_signo)
            {
                kill_process(child, signal)?;
            }
        }
        if let Some(status) = ended {
            let failure = status.exit_status().filter(|&code| code != 0);
            let signal = status.terminating_signal().or(interruption);
            return Ok(failure.or(signal.map(|signal| 128 + signal)).unwrap_or(0) as u8);
        }
    }
}

/// Collects the adopted orphans that have ended, up to `child` itself.
fn reap(child: Pid) -> io::Result<Option<WaitStatus>> {
    while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
        if pid == child {
            return Ok(Some(status));
        }
    }
    Ok(None)
}
