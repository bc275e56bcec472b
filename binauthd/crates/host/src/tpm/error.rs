//! What can go wrong with a TPM, in words.

use std::io;

/// The response codes YIELDED, TESTING, NV_RATE, RETRY and NV_UNAVAILABLE.
pub(super) const TRY_AGAIN: [u32; 5] = [0x908, 0x90a, 0x920, 0x922, 0x923];

#[derive(Debug, thiserror::Error)]
pub enum TpmError {
    #[error("this host has no TPM 2.0")]
    Absent,
    #[error("cannot talk to the TPM: {0}")]
    Io(io::Error),
    #[error("the TPM refused {command}: {} (code {code:#x})", meaning(*code))]
    Refused { command: &'static str, code: u32 },
    #[error("the TPM's data is malformed")]
    Malformed,
    #[error("the TPM has no SHA-256 bank of PCRs")]
    NoBank,
}

impl TpmError {
    /// Whether the same question could succeed later: the TPM is late, busy or cut off.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Absent | Self::Io(_) => true,
            Self::Refused { code, .. } => TRY_AGAIN.contains(code),
            Self::Malformed | Self::NoBank => false,
        }
    }

    pub(super) fn is(&self, wanted: u32) -> bool {
        matches!(self, Self::Refused { code, .. } if plain(*code) == wanted)
    }
}

/// A response code without the number of the handle, session or parameter at fault.
pub(super) fn plain(code: u32) -> u32 {
    if code & 0x80 == 0 { code } else { code & 0xbf }
}

pub(super) fn meaning(code: u32) -> &'static str {
    match plain(code) {
        0x085 | 0x120 => "its hierarchy is disabled",
        0x08e | 0x0a2 => "it wants a password, and binauth has none",
        0x09f => "the data is damaged or from another TPM, or this one was cleared",
        0x101 => "it has failed",
        0x14b => "its memory is full",
        0x921 => "it is locked after wrong passwords",
        _ => "`tpm2_rc_decode` explains why",
    }
}
