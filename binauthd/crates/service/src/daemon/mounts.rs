//! Has the enforcer follow the mount table.

use std::{fs::File, time::Duration};

use binauth_host::clock::{Wakeups, processor_time};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::enforcer::Handle;

/// A container's start changes the table several times, and the table may be long. So each reading
/// is followed by a pause of this many times its cost. The hooks judge new mounts alone meanwhile.
const REST: u32 = 500;
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// After a sleep, catching up with the mounts also replaces the cache, so that ends a pause.
pub(super) fn follow(enforcer: &Handle, mount_table: &File, wakeups: &Wakeups) {
    loop {
        let mut sources = [
            PollFd::new(wakeups, PollFlags::IN),
            PollFd::new(mount_table, PollFlags::PRI),
        ];
        if poll(&mut sources, None).is_ok() {
            wakeups.clear();
            let before = processor_time();
            enforcer.follow_mounts();
            let cost = processor_time().saturating_sub(before);
            let pause = Timespec::try_from((cost * REST).min(LONGEST_PAUSE));
            let _ = poll(&mut sources[..1], Some(&pause.unwrap_or_default()));
        }
    }
}
