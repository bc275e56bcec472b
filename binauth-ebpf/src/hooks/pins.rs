//! Pinned files, which open for reading only with their enrolled content.

use aya_ebpf::{macros::lsm, programs::LsmContext};
use binauth_common::{
    decision::Rules, event::Hook, location::Location, program::Marks, rules::Grant, self_test::Test,
};

use crate::{
    check::{self, CACHED_ONLY, HASHING},
    kernel::{Arguments, Dentry, File, Typed, Untyped, verified_once},
    location,
    policy::{self, Generation},
    program,
    report::Verdict,
    self_test,
};

#[lsm(hook = "file_post_open", sleepable)]
fn pin_post_open(context: LsmContext) -> i32 {
    opened::<HASHING>(context.pointer(0)).errno()
}

#[lsm(hook = "file_open")]
fn pin_open(context: LsmContext) -> i32 {
    opened::<CACHED_ONLY>(context.pointer(0)).errno()
}

#[inline(always)]
fn opened<const CAN_HASH: bool>(file: Typed<File>) -> Verdict {
    if !file.is_only_for_reading() || !file.typed_inode().is_regular() {
        Verdict::Allow
    } else if self_test::is_running(Test::PinOpen) {
        self_test::answer(file.inode().size())
    } else if is_pinned(file.dentry().untyped()) != 0 {
        check::code::<CAN_HASH>(file, Hook::Open)
    } else {
        Verdict::Allow
    }
}

verified_once! {
    fn is_pinned(dentry: Untyped<Dentry>) -> u32 {
        let generation = Generation::current();
        // Spares nearly every open the walk.
        if generation.place(Location::named(dentry.name_length(), dentry.name_start())).is_none() {
            return 0;
        }
        let mut place = Location::NOWHERE;
        location::locate(dentry, dentry.superblock().device(), &mut place);
        // binauth must be able to read a changed file, to enrol it again.
        (policy::place_has(place.0, place.1, Grant::PINNED.0) != 0
            && !program::current().has_any(Marks::CLI.union(Marks::DAEMON)))
        .into()
    }
}
