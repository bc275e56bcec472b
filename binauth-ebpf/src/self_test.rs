//! The hooks' half of [`binauth_common::self_test`].

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use binauth_common::{self_test::Test, state::word};

use crate::{kernel, maps::STATE, policy::state, report::Verdict};

/// Whether the call at hand is the daemon's, for this test.
#[inline(always)]
pub fn is_running(test: Test) -> bool {
    let running = state(word::SELF_TEST);
    running != 0 && running == test.word(bpf_get_current_pid_tgid() as u32)
}

/// Refusing keeps the call from taking effect, and from the hooks that these are replacing.
#[inline(always)]
pub fn answer(seen: u64) -> Verdict {
    let slot = kernel::element(&STATE, 0).and_then(|state| state.at(word::SELF_TEST_ANSWER));
    if let Some(slot) = slot {
        slot.set(seen);
    }
    Verdict::Deny
}
