//! A PCR's value, signed by the TPM; and checking that on a machine without one.

use anyhow::{Context, ensure};
use binauth_policy::{Digest, config::attestation::Pcr};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use super::{
    Command, ENDORSEMENT, NULL, SHA256, Tpm, TpmError,
    keys::{Object, SIGN},
    pcr::selection,
    wire::{Fields, Reader},
};

const QUOTE: Command = Command("Quote", 0x158);
const ECDSA_SHA256: [u16; 2] = [0x0018, SHA256];
/// TPM_GENERATED and ST_ATTEST_QUOTE. A restricted key signs data that starts like this only if the
/// TPM itself made it.
const MAGIC: &[u8] = b"\xffTCG\x80\x18";
/// The clock, the counts of resets and restarts, and the firmware's version.
const CLOCK_AND_FIRMWARE: usize = 25;
/// A SubjectPublicKeyInfo for P-256, up to the first byte of its uncompressed point.
const KEY_PREFIX: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\
    \x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00\x04";

/// The public half, as its two coordinates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttestationKey([u8; 64]);

impl AttestationKey {
    pub fn to_pem(&self) -> String {
        let block = pem::Pem::new("PUBLIC KEY", [KEY_PREFIX, &self.0].concat());
        let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&block, style)
    }

    pub fn from_pem(text: &[u8]) -> anyhow::Result<Self> {
        let block = pem::parse(text).context("it is not in PEM format")?;
        let point = block.contents().strip_prefix(KEY_PREFIX);
        let point = point.and_then(|point| point.try_into().ok());
        point.map(Self).context("it is not a P-256 public key")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quote {
    /// A TPMS_ATTEST.
    #[serde(with = "hex")]
    pub message: Vec<u8>,
    /// A TPMT_SIGNATURE.
    #[serde(with = "hex")]
    pub signature: Vec<u8>,
}

impl Quote {
    /// Whether the TPM that holds `key` saw `value` in `pcr` after `nonce` was chosen.
    pub fn check(
        &self,
        key: &AttestationKey,
        nonce: &[u8],
        pcr: Pcr,
        value: Digest,
    ) -> anyhow::Result<()> {
        let signature = Reader(&self.signature).skip(4)?.pair()?;
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, [&[4], &key.0[..]].concat());
        ensure!(
            key.verify(&self.message, &signature).is_ok(),
            "the quote was altered, or is not signed by this key"
        );
        let mut message = Reader(&self.message);
        ensure!(message.take(MAGIC.len())? == MAGIC, "it is not a quote");
        let _signer = message.sized()?;
        ensure!(message.sized()? == nonce, "the quote is for another nonce");
        let selection = selection(pcr);
        ensure!(
            message.skip(CLOCK_AND_FIRMWARE)?.take(selection.len())? == &*selection,
            "the quote is not of PCR {pcr}"
        );
        ensure!(
            message.sized()? == Digest::of(&value.0).0,
            "the list does not lead to the PCR's value: it was altered, or something else \
             extended PCR {pcr}"
        );
        Ok(())
    }
}

impl Tpm {
    /// The key that signs quotes. It is in the endorsement hierarchy, so it outlasts clearing the
    /// TPM.
    fn signing_key(&self) -> Result<(Object<'_>, [u8; 64]), TpmError> {
        self.primary(ENDORSEMENT, SIGN, [&[NULL], &ECDSA_SHA256])
    }

    pub fn attestation_key(&self) -> Result<AttestationKey, TpmError> {
        Ok(AttestationKey(self.signing_key()?.1))
    }

    pub fn quote(&self, pcr: Pcr, nonce: &[u8]) -> Result<Quote, TpmError> {
        let (key, _) = self.signing_key()?;
        let parameters = Fields::new().sized(nonce).u16(NULL).raw(&selection(pcr));
        let response = self.run(QUOTE, &[key.handle], parameters)?;
        let mut response = Reader(&response);
        let length = response.u32()?;
        let mut quote = Reader(response.take(length as usize)?);
        Ok(Quote {
            message: quote.sized()?.into(),
            signature: quote.0.into(),
        })
    }
}
