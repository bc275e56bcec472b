//! Platform configuration registers, in the SHA-256 bank.

use binauth_policy::{Digest, config::attestation::Pcr};

use super::{
    Command, SHA256, Tpm, TpmError,
    wire::{Fields, Reader},
};

const READ: Command = Command("PCR_Read", 0x17e);
const EXTEND: Command = Command("PCR_Extend", 0x182);

/// The TPM's way to name one register of one bank.
pub(super) fn selection(pcr: Pcr) -> Fields {
    let [low, middle, high, _] = (1u32 << pcr.number()).to_le_bytes();
    let bank = Fields::new().u32(1).u16(SHA256);
    bank.raw(&[3, low, middle, high])
}

impl Tpm {
    pub fn read(&self, pcr: Pcr) -> Result<Digest, TpmError> {
        let response = self.run(READ, &[], selection(pcr))?;
        let mut response = Reader(&response);
        if response.skip(4)?.take(selection(pcr).len()).ok() != Some(&selection(pcr)) {
            return Err(TpmError::NoBank);
        }
        let value = response.skip(4)?.sized()?.try_into();
        value.map(Digest).map_err(|_| TpmError::Malformed)
    }

    pub fn extend(&self, pcr: Pcr, digest: Digest) -> Result<(), TpmError> {
        let digests = Fields::new().u32(1).u16(SHA256).raw(&digest.0);
        self.run(EXTEND, &[pcr.number().into()], digests).map(drop)
    }
}
