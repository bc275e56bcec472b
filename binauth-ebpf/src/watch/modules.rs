//! Wakes the daemon for a check when a module is offered, and when it starts.

use aya_ebpf::{
    macros::{lsm, raw_tracepoint},
    programs::{LsmContext, RawTracePointContext},
};
use binauth_common::watch::Notice;

use crate::sys::{self, argument, offset};

/// Firmware passes here too, and costs a check that was not needed.
#[lsm(hook = "kernel_post_read_file")]
fn watch_file(_: LsmContext) -> i32 {
    sys::notify(Notice::MODULE_OFFERED, 0, 0);
    0
}

#[lsm(hook = "kernel_load_data")]
fn watch_buffer(_: LsmContext) -> i32 {
    sys::notify(Notice::MODULE_OFFERED, 0, 0);
    0
}

/// Comes before the module's own code, so one that hides has been seen.
#[raw_tracepoint(tracepoint = "module_load")]
fn watch_module(context: RawTracePointContext) -> i32 {
    let module = argument(&context, 0);
    sys::notify(Notice::MODULE_STARTS, module, module + offset!(module_name));
    0
}
