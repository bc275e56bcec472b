//! Tells the daemon which paths an installer has touched. A trace proves nothing, and only says where
//! to look.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use binauth_common::{
    event::{LONG_NAMES, SHORT_NAMES},
    install::{Act, TraceHead, word},
};

use super::installer::set_to_now;
use crate::{
    kernel::{self, Dentry, Reservation, Untyped, verified_once},
    maps::{TRACE_BYTES, TRACES},
    paths::{copy_long_path, copy_short_path},
    profile,
};

#[inline(always)]
pub(super) fn trace(act: Act, dentry: Untyped<Dentry>, installer: u32) {
    if send_trace(act.0.into(), dentry, installer) == 0 {
        set_to_now(word::TRACE_LOST);
    }
}

verified_once! {
    fn send_trace(act: u32, dentry: Untyped<Dentry>, installer: u32) -> u32 {
        let labels = (Act(act as u16), installer, profile::current().number());
        let Some(mut short) = Reservation::<_, SHORT_NAMES>::for_trace(&TRACES) else { return 0 };
        let (head, names) = short.parts();
        copy_short_path(names, dentry, &mut head.path);
        if head.path.complete != 0 {
            finish(short, labels);
            return 1;
        }
        short.discard();
        let Some(mut long) = Reservation::<_, LONG_NAMES>::for_trace(&TRACES) else { return 0 };
        let (head, names) = long.parts();
        copy_long_path(names, dentry, &mut head.path);
        finish(long, labels);
        1
    }
}

#[inline(always)]
fn finish<const ROOM: usize>(
    mut trace: Reservation<TraceHead, ROOM>,
    (act, installer, profile): (Act, u32, u8),
) {
    let (head, _) = trace.parts();
    (head.time, head.act, head.installer) = (kernel::now(), act, installer);
    head.profile = profile.into();
    // The daemon collects them in batches, which costs far less than a wake-up for each.
    trace.submit(
        if TRACES.query(BPF_RB_AVAIL_DATA.into()) < TRACE_BYTES / 8 {
            BPF_RB_NO_WAKEUP
        } else {
            BPF_RB_FORCE_WAKEUP
        },
    );
}
