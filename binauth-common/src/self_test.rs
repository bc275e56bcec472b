//! How the daemon proves that an optional hook runs, and reads this kernel correctly.
//!
//! It names a test and its own thread in `STATE`, and makes a harmless call. The hook that the test
//! is for refuses that call, sends no event, and leaves in `STATE` what it saw.

/// Each says what its hook answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Test {
    /// The size of the module's file.
    ModuleFile = 1,
    /// The size of the buffer.
    ModuleBuffer,
    /// The first eight bytes of the path.
    ScriptOpen,
    /// The descriptor in the high half, and the count.
    ScriptRead,
    /// The size of the file.
    PinOpen,
    /// The [`crate::decision::Reason`] for which it would refuse.
    Memory,
    /// The kind of program.
    BpfLoad,
    /// The act that lockdown is asked about.
    Lockdown,
    /// The [`crate::event::Hook`] that found a threat.
    Seal,
    /// The size of the program.
    ExecCheck,
    /// The size of the file that is removed or linked, or the first eight bytes of the socket's path.
    Installers,
}

impl Test {
    #[inline(always)]
    pub fn word(self, thread: u32) -> u64 {
        (self as u64) << 32 | u64::from(thread)
    }
}
