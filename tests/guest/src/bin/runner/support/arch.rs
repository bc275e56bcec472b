//! What differs between architectures.

pub(crate) use this::*;

pub(crate) const IS_X86: bool = cfg!(target_arch = "x86_64");

#[cfg(target_arch = "x86_64")]
mod this {
    pub(crate) const DEBIAN_ARCH: &str = "amd64";
    /// As programs name it.
    pub(crate) const LD_SO: &str = "/lib64/ld-linux-x86-64.so.2";
    pub(crate) const LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";
    /// The instruction that returns from a function.
    pub(crate) const RETURN: u32 = 0xc3;
    /// What the kernel has where ftrace would put a call.
    pub(crate) const NOP: &[u8] = &[0x0f, 0x1f, 0x44, 0, 0];

    pub(crate) fn call_instruction(from: u64, to: u64) -> Vec<u8> {
        [
            &[0xe8],
            &(to.wrapping_sub(from + 5) as u32).to_le_bytes()[..],
        ]
        .concat()
    }

    pub(crate) fn is_call(code: &[u8]) -> bool {
        matches!(code[0], 0xe8 | 0xe9)
    }

    pub(crate) mod number {
        pub(crate) const BRK: i64 = 12;
        pub(crate) const SHMGET: i64 = 29;
        pub(crate) const SHMAT: i64 = 30;
        pub(crate) const CLONE: i64 = 56;
        pub(crate) const PTRACE: i64 = 101;
        pub(crate) const PERSONALITY: i64 = 135;
        pub(crate) const IOPERM: Option<i64> = Some(173);
        pub(crate) const KEXEC_LOAD: i64 = 246;
        pub(crate) const KEXEC_FILE_LOAD: i64 = 320;
        pub(crate) const BPF: i64 = 321;
        pub(crate) const EXECVEAT: i64 = 322;
        pub(crate) const USERFAULTFD: i64 = 323;
    }
}

#[cfg(target_arch = "aarch64")]
mod this {
    pub(crate) const DEBIAN_ARCH: &str = "arm64";
    pub(crate) const LD_SO: &str = "/lib/ld-linux-aarch64.so.1";
    pub(crate) const LIBRARIES: &str = "/usr/lib/aarch64-linux-gnu";
    pub(crate) const RETURN: u32 = 0xd65f_03c0;
    pub(crate) const NOP: &[u8] = &0xd503_201f_u32.to_le_bytes();

    pub(crate) fn call_instruction(from: u64, to: u64) -> Vec<u8> {
        let words = (to.wrapping_sub(from) >> 2) as u32 & 0x03ff_ffff;
        (0x9400_0000 | words).to_le_bytes().into()
    }

    pub(crate) fn is_call(code: &[u8]) -> bool {
        code[3] & 0xfc == 0x94
    }

    pub(crate) mod number {
        pub(crate) const BRK: i64 = 214;
        pub(crate) const SHMGET: i64 = 194;
        pub(crate) const SHMAT: i64 = 196;
        pub(crate) const CLONE: i64 = 220;
        pub(crate) const PTRACE: i64 = 117;
        pub(crate) const PERSONALITY: i64 = 92;
        pub(crate) const IOPERM: Option<i64> = None;
        pub(crate) const KEXEC_LOAD: i64 = 104;
        pub(crate) const KEXEC_FILE_LOAD: i64 = 294;
        pub(crate) const BPF: i64 = 280;
        pub(crate) const EXECVEAT: i64 = 281;
        pub(crate) const USERFAULTFD: i64 = 282;
    }
}
