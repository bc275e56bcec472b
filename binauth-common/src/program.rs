//! What the policy says of the program that a process runs.

use crate::named_enum;

named_enum! {
    /// How an interpreter takes its code.
    Language {
        Sh = "sh",
        Bash = "bash",
        Python = "python",
        Perl = "perl",
        Java = "java",
        /// The dynamic loader, run by hand: it may be running any of the others.
        Loader = "loader",
        /// qemu-user, which reads programs and libraries as data.
        Emulator = "emulator",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(pub u8);

impl Marks {
    pub const NONE: Self = Self(0);
    const LANGUAGE: u8 = 0b111;
    pub const JIT: Self = Self(1 << 3);
    pub const BPF_LOADER: Self = Self(1 << 4);
    pub const DAEMON: Self = Self(1 << 5);
    pub const CLI: Self = Self(1 << 6);
    /// busybox, which is its language's interpreter only under some names.
    pub const MULTICALL: Self = Self(1 << 7);
    pub const BITS: u32 = u8::BITS;

    pub fn interpreter(language: Language) -> Self {
        Self(language as u8 + 1)
    }

    #[inline(always)]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline(always)]
    pub fn has_any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    #[inline(always)]
    pub fn language(self) -> Option<Language> {
        Language::from_code((self.0 & Self::LANGUAGE).wrapping_sub(1))
    }

    /// Those that hold by location too, for a program whose digest is no longer cached. The others
    /// give rights over the kernel, and hold by content alone.
    pub fn by_location(self) -> Self {
        Self(self.0 & (Self::LANGUAGE | Self::MULTICALL.0 | Self::JIT.0))
    }
}
