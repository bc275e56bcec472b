//! Platform configuration registers, in the SHA-256 bank.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{
    Command, SHA256, Tpm, TpmError,
    wire::{Fields, Reader},
};
use crate::policy::Digest;

const READ: Command = Command("PCR_Read", 0x17e);
const EXTEND: Command = Command("PCR_Extend", 0x182);

/// One that the firmware leaves alone and that only a reboot resets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub(crate) struct Pcr(u8);

const EXPECTED: &str = "expected a PCR from 8 to 15, other than IMA's 10";

impl Default for Pcr {
    /// The boot loader, shim and systemd use all the others on an ordinary host.
    fn default() -> Self {
        Self(13)
    }
}

impl TryFrom<u8> for Pcr {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        matches!(number, 8 | 9 | 11..=15)
            .then_some(Self(number))
            .ok_or(EXPECTED)
    }
}

impl FromStr for Pcr {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<u8>().map_err(|_| EXPECTED)?.try_into()
    }
}

impl fmt::Display for Pcr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Pcr {
    pub(super) fn selection(self) -> Fields {
        let [low, middle, high, _] = (1u32 << self.0).to_le_bytes();
        let bank = Fields::new().u32(1).u16(SHA256);
        bank.raw(&[3, low, middle, high])
    }
}

impl Tpm {
    pub(crate) fn read(&self, pcr: Pcr) -> Result<Digest, TpmError> {
        let response = self.run(READ, &[], pcr.selection())?;
        let mut response = Reader(&response);
        if response.skip(4)?.take(pcr.selection().len()).ok() != Some(&pcr.selection()) {
            return Err(TpmError::NoBank);
        }
        let value = response.skip(4)?.sized()?.try_into();
        value.map(Digest).map_err(|_| TpmError::Malformed)
    }

    pub(crate) fn extend(&self, pcr: Pcr, digest: Digest) -> Result<(), TpmError> {
        let digests = Fields::new().u32(1).u16(SHA256).raw(&digest.0);
        self.run(EXTEND, &[pcr.0.into()], digests).map(drop)
    }
}
