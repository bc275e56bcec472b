//! The TPM's own non-volatile memory, in which an index holds a few bytes.

use super::{
    Command, OWNER, SHA256, Tpm, TpmError,
    wire::{Fields, Reader},
};

const UNDEFINE: Command = Command("NV_UndefineSpace", 0x122);
const DEFINE: Command = Command("NV_DefineSpace", 0x12a);
const WRITE: Command = Command("NV_Write", 0x137);
const READ: Command = Command("NV_Read", 0x14e);

/// AUTHWRITE, AUTHREAD and NO_DA.
const ATTRIBUTES: u32 = 0x0204_0004;
const NO_SUCH_HANDLE: u32 = 0x08b;
const NEVER_WRITTEN: u32 = 0x14a;

impl Tpm {
    pub fn recall(&self, index: u32, length: u16) -> Result<Option<Vec<u8>>, TpmError> {
        match self.run(READ, &[index, index], Fields::new().u16(length).u16(0)) {
            Err(error) if error.is(NO_SUCH_HANDLE) || error.is(NEVER_WRITTEN) => Ok(None),
            response => Ok(Some(Reader(&response?).skip(4)?.sized()?.into())),
        }
    }

    /// Writes an index, defining it if need be. Writing one that exists is atomic.
    pub fn remember(&self, index: u32, bytes: &[u8]) -> Result<(), TpmError> {
        let write = || self.run(WRITE, &[index, index], Fields::new().sized(bytes).u16(0));
        match write() {
            Err(error) if error.is(NO_SUCH_HANDLE) => {
                let public = Fields::new().u32(index).u16(SHA256).u32(ATTRIBUTES);
                let public = public.sized(&[]).u16(bytes.len() as u16);
                self.run(DEFINE, &[OWNER], Fields::new().sized(&[]).sized(&public))?;
                write().map(drop)
            }
            written => written.map(drop),
        }
    }

    pub fn forget(&self, index: u32) -> Result<(), TpmError> {
        match self.run(UNDEFINE, &[OWNER, index], Fields::new()) {
            Err(error) if error.is(NO_SUCH_HANDLE) => Ok(()),
            undefined => undefined.map(drop),
        }
    }
}
