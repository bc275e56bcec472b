//! Logging in as the ordinary user, through the real sshd.

use super::{Finished, sh, try_sh};

pub(crate) const SSH: &str =
    "ssh -i /root/ssh-key -o StrictHostKeyChecking=accept-new user@127.0.0.1";

/// Gives root a key to the user's account, and the user sudo.
pub(crate) fn allow_ssh() {
    sh("ssh-keygen -q -t ed25519 -N '' -f /root/ssh-key
        install -D -o user /root/ssh-key.pub /home/user/.ssh/authorized_keys
        echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user");
}

/// A session on a terminal, in which the user becomes root. Gives all that it showed.
#[track_caller]
pub(crate) fn ssh_login() -> Finished {
    let session = try_sh(&format!(
        "echo 'echo in as $(sudo id -un); exit' | {SSH} -tt"
    ));
    session.succeeds().says("in as root");
    session
}
