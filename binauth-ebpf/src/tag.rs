//! The authenticated bit: this inode, reached this way, passed under this policy.

use binauth_common::{
    cache::{SLOT_BITS, Slot},
    mix,
    program::Marks,
    state::word,
    steps,
};

use crate::{
    kernel::{self, File, Inode, Shared, Typed, Untyped},
    maps::{SLOTS, STATE},
    policy,
};

/// Files deeper than this are walked at every check.
const MAX_LEVELS: u32 = 16;

/// Matches no slot.
pub const NONE: u64 = 0;

#[inline(always)]
pub fn slot(inode: Untyped<Inode>) -> Option<Shared<Slot>> {
    let spread = inode.address().wrapping_mul(0x9e37_79b9_7f4a_7c15);
    kernel::element(&SLOTS, (spread >> (64 - SLOT_BITS)) as u32)
}

/// Changes when the file or any directory above it is renamed or deleted, since that advances the
/// dentry's sequence number. An odd number means that a rename is under way.
#[inline(never)]
pub fn compute(file: Typed<File>) -> u64 {
    let (inode, mut dentry) = (file.inode(), file.dentry());
    let key = kernel::instance(|instance| &instance.tag_key);
    let mut tag = mix(
        mix(key, inode.address(), key),
        dentry.untyped().address(),
        key,
    );
    let mut all_sequences = 0;
    tag = mix(tag, policy::state(word::GENERATION), key);
    for _ in steps(MAX_LEVELS) {
        let sequence = dentry.sequence();
        let parent = dentry.parent();
        if parent.untyped() == dentry.untyped() {
            return if all_sequences & 1 == 0 { tag } else { NONE };
        }
        all_sequences |= sequence;
        tag = mix(tag, sequence.into(), key);
        dentry = parent;
    }
    NONE
}

/// A tag that holds only where these two words are the same again.
#[inline(always)]
pub fn narrow(tag: u64, first: u64, second: u64) -> u64 {
    let key = kernel::instance(|instance| &instance.tag_key);
    if tag == NONE {
        NONE
    } else {
        mix(mix(mix(tag, key, key), first, key), second, key)
    }
}

#[inline(always)]
pub fn matches(inode: Untyped<Inode>, tag: u64) -> bool {
    // Orders our open, which counts us as a reader, before this load. A writer clears the tag and
    // then looks for readers, so one of us sees the other.
    kernel::barrier();
    tag != NONE && slot(inode).is_some_and(|slot| slot.field(|slot| &mut slot.tag).get() == tag)
}

#[inline(always)]
pub fn store(inode: Untyped<Inode>, tag: u64) {
    if let Some(slot) = slot(inode) {
        slot.field(|slot| &mut slot.tag).set(tag);
    }
}

#[inline(always)]
pub fn clear(inode: Untyped<Inode>) {
    let Some(slot) = slot(inode) else { return };
    let tag = slot.field(|slot| &mut slot.tag);
    // Most slots are empty; reading first keeps their cache lines shared between CPUs.
    if tag.get() != NONE {
        tag.set(NONE);
    }
    if program_word(slot).get() > Slot::NO_PROGRAM {
        program_word(slot).set(Slot::NO_PROGRAM);
    }
}

#[inline(always)]
pub fn program_word(slot: Shared<Slot>) -> Shared<u64> {
    slot.field(|slot| &mut slot.program)
}

/// The marks that were stored for the program with this tag.
#[inline(always)]
pub fn marks(inode: Untyped<Inode>, tag: u64) -> Option<Marks> {
    let word = program_word(slot(inode)?).get();
    (word > Slot::NO_PROGRAM && word >> Marks::BITS == tag >> Marks::BITS)
        .then_some(Marks(word as u8))
}

/// The inode must have a cache entry, or its writers would not clear them.
#[inline(always)]
pub fn store_marks(inode: Untyped<Inode>, tag: u64, marks: Marks) {
    if let Some(slot) = slot(inode)
        && tag >> Marks::BITS != 0
    {
        program_word(slot).set(tag >> Marks::BITS << Marks::BITS | u64::from(marks.0));
    }
}

/// Leaves every tag unable to match.
#[inline(always)]
pub fn clear_all() {
    if let Some(word) = kernel::element(&STATE, 0).and_then(|state| state.at(word::GENERATION)) {
        word.add(1 << 32);
    }
}
