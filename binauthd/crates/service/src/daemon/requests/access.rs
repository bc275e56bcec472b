//! `binauth request`: notes what a user wants to run, as it is at this moment.

use anyhow::{Context, anyhow};
use binauth_host::inspect;
use binauth_policy::{Digest, text::Escaped};
use jiff::Timestamp;
use tracing::info;

use super::caller::Caller;
use crate::{
    control::protocol::{self, AccessRequest},
    daemon::context::Daemon,
};

pub(super) fn request(
    daemon: &Daemon,
    caller: Caller,
    descriptor: i32,
    comment: &str,
) -> anyhow::Result<AccessRequest> {
    let filesystems = daemon.enforcer.fresh_state().filesystems.clone();
    let file = caller.local_file(&filesystems, descriptor)?;
    // The host's path, since the caller's own mounts could give the file any name.
    let place = inspect::place_of_descriptor(caller.pid, descriptor)?;
    let path = filesystems.mounts.paths_of(&place).into_iter().next();
    let mut request = AccessRequest {
        time: Timestamp::now(),
        uid: caller.uid,
        path: path
            .filter(|path| path.is_normal())
            .context("the host has no path to this file")?,
        sha256: Digest([0; 32]),
        size: file.metadata()?.len(),
        comment: protocol::comment(comment).map_err(|fault| anyhow!(fault))?,
    };
    daemon.access_requests.require_room(&request)?;
    request.sha256 = caller.hash(file)?;
    daemon.access_requests.add(request.clone())?;
    if daemon.may_log_for_a_user() {
        let comment = Escaped(comment.as_bytes());
        info!(
            "uid {} asks to run {} ({comment}); see `binauth approve --requests`",
            caller.uid, request.path
        );
    }
    Ok(request)
}
