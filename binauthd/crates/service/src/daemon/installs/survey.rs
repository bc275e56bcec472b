//! Gathers what [`effects::find`] needs, from the mounts, the policy and the hooks.

use std::{collections::HashSet, fs::File, io, thread::sleep, time::Duration};

use binauth_common::install::{Act, Authorship};
use binauth_kernel::Trace;
use binauth_policy::{Item, Policy};

use super::effects::{self, Findings, Touched};
use crate::enforcer::Handle;

/// Without all the traces, it searches every local filesystem.
pub(super) fn survey(
    enforcer: &Handle,
    installer: u32,
    traces: &[Trace],
    has_lost_traces: bool,
) -> io::Result<Findings> {
    let filesystems = &enforcer.fresh_state().filesystems;
    let mut touched = Touched::default();
    let places = traces
        .iter()
        .map(|trace| (&trace.place, trace.act == Act::ARRIVAL));
    for (place, is_arrival) in places.collect::<HashSet<_>>() {
        let paths = if is_arrival {
            &mut touched.arrivals
        } else {
            &mut touched.departures
        };
        if filesystems.is_local(place.device) {
            paths.extend(filesystems.mounts.paths_of(place).into_iter().next());
        }
    }
    if has_lost_traces {
        let mounts = filesystems.mounts.iter();
        let local = mounts.filter(|mount| filesystems.is_local(mount.device));
        let points = local.map(|mount| mount.point.as_path().into());
        touched.arrivals.extend(points);
    }
    let policy = excerpt(&enforcer.policy(), &touched);
    effects::find(installer, &touched, &policy, &|file| {
        inquire(enforcer, file)
    })
}

/// A copy, since no change could be made for as long as the hashing held the policy itself.
fn excerpt(policy: &Policy, touched: &Touched) -> Policy {
    let paths = touched.arrivals.union(&touched.departures);
    let records = paths.flat_map(|path| policy.records_under(path));
    let rest = policy.non_record_items();
    let rest = rest.filter(|item| item.any_record().is_none()).cloned();
    Policy {
        serial: policy.serial,
        items: records.cloned().map(Item::Record).chain(rest).collect(),
    }
}

/// Hooks that have just been replaced answer no more, and their successors are asked.
fn inquire(enforcer: &Handle, file: &File) -> io::Result<Option<(Authorship, bool)>> {
    for _ in 0..50 {
        match enforcer.prober.get().map(|prober| prober.authorship(file)) {
            Some(Err(error)) if error.kind() == io::ErrorKind::NotConnected => {}
            Some(answer) => return answer,
            None => {}
        }
        sleep(Duration::from_millis(100));
    }
    let message = "the hooks do not answer; `binauth status` says why";
    Err(io::Error::new(io::ErrorKind::NotConnected, message))
}
