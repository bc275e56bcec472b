//! Copies the caller's arguments into an event. They come from its own memory, so it can forge them.

use binauth_common::event::{Arguments, Hook};

use crate::kernel::{self, Untyped, constant, verified_once};

const MAX_COUNT: u32 = 64;

verified_once! {
    /// For an exec, those of the new program.
    pub fn copy_arguments(arguments: &mut Arguments, hook: u32) -> u32 {
        arguments.length = 0;
        let task = kernel::current_task().untyped();
        if hook != Hook::Exec as u32 || !kernel::current_task().is_in_execve() {
            let start = task.memory().arguments();
            let length = task.memory().arguments_end().wrapping_sub(start.address());
            arguments.length = start.copy_from_user(length, &mut arguments.bytes);
            return 0;
        }
        let registers = kernel::registers();
        let list = match registers.call() {
            call if call == constant!(call_execve) => registers.second(),
            call if call == constant!(call_execveat) => registers.third(),
            _ => return 0,
        };
        kernel::repeat(MAX_COUNT, &mut (arguments, list), |(arguments, list), index| copy_argument(arguments, *list, index));
        0
    }
}

verified_once! {
    fn copy_argument(arguments: &mut Arguments, list: u64, index: u32) -> u32 {
        let argument = Untyped::<u8>::at(list).user_pointer(index);
        let Some(length) = kernel::put_user_string(&mut arguments.bytes, arguments.length, argument) else {
            return kernel::STOP;
        };
        arguments.length = arguments.length.wrapping_add(length);
        kernel::CONTINUE
    }
}
