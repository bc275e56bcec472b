//! The `[attestation]` table of the configuration.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub measure: bool,
    pub pcr: Pcr,
}

/// A register of the TPM that the firmware leaves alone and that only a reboot resets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub struct Pcr(u8);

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
    pub fn number(self) -> u8 {
        self.0
    }
}
