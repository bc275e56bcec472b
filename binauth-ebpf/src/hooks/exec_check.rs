//! `AT_EXECVE_CHECK`, with which an interpreter asks whether a file could be executed. The kernel
//! answers before the hooks that check a program have run.

use aya_ebpf::{macros::lsm, programs::LsmContext};
use binauth_common::{event::Hook, self_test::Test};

use crate::{
    check::{self, HASHING},
    kernel::{Arguments, Binprm},
    privileges::{self, FILE_ALONE},
    report::Verdict,
    self_test,
};

#[lsm(hook = "bprm_creds_for_exec", sleepable)]
fn exec_check(context: LsmContext) -> i32 {
    let program = context.pointer::<Binprm>(0);
    if !program.is_check() {
        return 0;
    }
    let file = program.file();
    if self_test::is_running(Test::ExecCheck) {
        return self_test::answer(file.inode().size()).errno();
    }
    match check::code::<HASHING>(file, Hook::Exec) {
        Verdict::Allow | Verdict::WouldDeny => {
            privileges::check::<FILE_ALONE>(program, file).errno()
        }
        refusal => refusal.errno(),
    }
}
