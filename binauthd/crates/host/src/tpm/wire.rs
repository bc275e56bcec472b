//! The TPM's encoding: big-endian numbers, and byte strings after a 16-bit length.

use std::ops::Deref;

use super::TpmError;

pub(super) struct Fields(Vec<u8>);

impl Fields {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    pub(super) fn u16(self, number: u16) -> Self {
        self.raw(&number.to_be_bytes())
    }

    pub(super) fn u32(self, number: u32) -> Self {
        self.raw(&number.to_be_bytes())
    }

    pub(super) fn words(self, numbers: &[u16]) -> Self {
        numbers.iter().copied().fold(self, Self::u16)
    }

    pub(super) fn sized(self, bytes: &[u8]) -> Self {
        self.u16(bytes.len() as u16).raw(bytes)
    }
}

impl Deref for Fields {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// What is still to be read.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8], TpmError> {
        self.0.split_off(..length).ok_or(TpmError::Malformed)
    }

    pub(super) fn skip(&mut self, length: usize) -> Result<&mut Self, TpmError> {
        self.take(length)?;
        Ok(self)
    }

    fn number(&mut self, length: usize) -> Result<u32, TpmError> {
        let bytes = self.take(length)?.iter();
        Ok(bytes.fold(0, |number, &byte| number << 8 | u32::from(byte)))
    }

    pub(super) fn u32(&mut self) -> Result<u32, TpmError> {
        self.number(4)
    }

    pub(super) fn sized(&mut self) -> Result<&'a [u8], TpmError> {
        let length = self.number(2)?;
        self.take(length as usize)
    }

    /// Two numbers of the curve P-256, each at its full width.
    pub(super) fn pair(&mut self) -> Result<[u8; 64], TpmError> {
        let mut pair = [0; 64];
        for half in pair.as_chunks_mut::<32>().0 {
            let number = self.sized()?;
            let padding = half.len().checked_sub(number.len());
            half[padding.ok_or(TpmError::Malformed)?..].copy_from_slice(number);
        }
        Ok(pair)
    }
}
