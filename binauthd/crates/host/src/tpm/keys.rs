//! Primary keys, and secrets sealed under one. The TPM derives a primary key afresh from its seed
//! and a template, so none takes up its memory, and the templates must never change.

use super::{
    Command, NULL, OWNER, SHA256, Tpm, TpmError,
    wire::{Fields, Reader},
};

const CREATE_PRIMARY: Command = Command("CreatePrimary", 0x131);
const CREATE: Command = Command("Create", 0x153);
const LOAD: Command = Command("Load", 0x157);
const UNSEAL: Command = Command("Unseal", 0x15e);
const FLUSH_CONTEXT: Command = Command("FlushContext", 0x165);

const KEYED_HASH: u16 = 0x0008;
const ECC: u16 = 0x0023;
const P256: u16 = 0x0003;
const AES_128_CFB: [u16; 3] = [0x0006, 128, 0x0043];
/// The attributes fixedTPM, fixedParent and userWithAuth, and noDA so that power cuts never lock
/// the object.
const BOUND: u32 = 0x452;
/// A primary key also has sensitiveDataOrigin and restricted.
const PRIMARY: u32 = BOUND | 0x1_0020;
const DECRYPT: u32 = 0x2_0000;
pub(super) const SIGN: u32 = 0x4_0000;

/// Loaded until it is dropped.
pub(super) struct Object<'a> {
    tpm: &'a Tpm,
    pub(super) handle: u32,
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        // The kernel flushes it anyway when the device is closed.
        let _ = self
            .tpm
            .run(FLUSH_CONTEXT, &[], Fields::new().u32(self.handle));
    }
}

/// The parameters of TPM2_Create and TPM2_CreatePrimary. No object has a password or a policy.
fn creation(secret: &[u8], template: &[u8]) -> Fields {
    let sensitive = Fields::new().sized(&[]).sized(secret);
    let parameters = Fields::new().sized(&sensitive).sized(template);
    parameters.sized(&[]).u32(0)
}

fn template(algorithm: u16, attributes: u32) -> Fields {
    let start = Fields::new().u16(algorithm).u16(SHA256);
    start.u32(attributes).sized(&[])
}

impl Tpm {
    /// A P-256 key and its public point. `schemes` are its symmetric and its signing algorithm.
    pub(super) fn primary(
        &self,
        hierarchy: u32,
        usage: u32,
        schemes: [&[u16]; 2],
    ) -> Result<(Object<'_>, [u8; 64]), TpmError> {
        let start = template(ECC, PRIMARY | usage).words(&schemes.concat());
        let start = start.words(&[P256, NULL]);
        let blank = Fields::new().raw(&start).sized(&[]).sized(&[]);
        let response = self.run(CREATE_PRIMARY, &[hierarchy], creation(&[], &blank))?;
        let mut response = Reader(&response);
        let handle = response.u32()?;
        let key = Object { tpm: self, handle };
        let public = response.skip(4)?.sized()?;
        Ok((key, Reader(public).skip(start.len())?.pair()?))
    }

    fn storage_key(&self) -> Result<Object<'_>, TpmError> {
        Ok(self.primary(OWNER, DECRYPT, [&AES_128_CFB, &[NULL]])?.0)
    }

    /// `secret`, encrypted so that only this TPM can read it, and only until it is cleared.
    pub fn seal(&self, secret: &[u8]) -> Result<Vec<u8>, TpmError> {
        let parent = self.storage_key()?;
        let template = template(KEYED_HASH, BOUND).u16(NULL).sized(&[]);
        let response = self.run(CREATE, &[parent.handle], creation(secret, &template))?;
        let mut response = Reader(&response);
        let (private, public) = (response.skip(4)?.sized()?, response.sized()?);
        Ok(Fields::new().sized(private).sized(public).to_vec())
    }

    pub fn unseal(&self, sealed: &[u8]) -> Result<Vec<u8>, TpmError> {
        let parent = self.storage_key()?;
        let loaded = self.run(LOAD, &[parent.handle], Fields::new().raw(sealed))?;
        let handle = Reader(&loaded).u32()?;
        let object = Object { tpm: self, handle };
        let response = self.run(UNSEAL, &[object.handle], Fields::new())?;
        Ok(Reader(&response).skip(4)?.sized()?.into())
    }
}
