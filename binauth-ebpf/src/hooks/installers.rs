//! What installers do that the core's hooks do not see. These refuse nothing.

use aya_ebpf::{macros::lsm, programs::LsmContext};
use binauth_common::self_test::Test;

use crate::{
    install::{self, authorship},
    kernel::{Arguments, Dentry, word_of},
    self_test,
};

#[lsm(hook = "inode_unlink")]
fn installer_unlink(context: LsmContext) -> i32 {
    let dentry = context.pointer::<Dentry>(1).untyped();
    if self_test::is_running(Test::Installers) {
        return self_test::answer(dentry.inode().size()).errno();
    }
    if install::is_any_at_work() {
        authorship::note_removal(dentry);
    }
    0
}

#[lsm(hook = "inode_link")]
fn installer_link(context: LsmContext) -> i32 {
    let from = context.pointer::<Dentry>(0).untyped();
    if self_test::is_running(Test::Installers) {
        return self_test::answer(from.inode().size()).errno();
    }
    if install::is_any_at_work() {
        authorship::note_move(from, context.pointer::<Dentry>(2).untyped());
    }
    0
}

#[lsm(hook = "socket_connect")]
fn installer_connect(context: LsmContext) -> i32 {
    /// The path of a Unix socket follows the address family.
    const PATH: u32 = 2;
    /// How the paths of systemd's own socket and of the system bus begin.
    const SOCKETS: [(u64, u64); 3] = [
        (word_of(b"/run/sys"), word_of(b"temd/pri")),
        (word_of(b"/run/dbu"), word_of(b"s/system")),
        (word_of(b"/var/run"), word_of(b"/dbus/sy")),
    ];
    let address = context.pointer::<u8>(1).untyped();
    if self_test::is_running(Test::Installers) {
        return self_test::answer(address.word(PATH, 8)).errno();
    }
    if install::is_any_at_work() {
        let start = (address.word(PATH, 8), address.word(PATH + 8, 8));
        if start == SOCKETS[0] || start == SOCKETS[1] || start == SOCKETS[2] {
            install::note_call_to_systemd();
        }
    }
    0
}
