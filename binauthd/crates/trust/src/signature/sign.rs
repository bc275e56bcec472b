//! Signs a file of any kind.

use std::io::{Cursor, Read, Seek, Write};

use super::{
    Claims, Error, FaultKind, Signer, appended,
    image::{Image, Layout},
    module::Packed,
};

/// Whether a file can hold a signature of ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// An ELF program or library.
    Program,
    /// A kernel module, compressed or not. The kernel refuses one that has signed attributes.
    Module,
    /// Anything else needs a detached signature.
    Neither,
}

impl Holder {
    pub fn of(file: impl Read + Seek) -> Result<Self, Error> {
        let image = Image::open(file)?;
        Ok(
            if appended::is_elf(&image.head) && !appended::is_module(&image.head) {
                Self::Program
            } else if appended::is_module(&image.head) || Packed::open(image)?.is_some() {
                Self::Module
            } else {
                Self::Neither
            },
        )
    }
}

impl Signer {
    /// A signature of all of `file`.
    pub fn detached(&self, file: impl Read + Seek, claims: &Claims) -> Result<Vec<u8>, Error> {
        let measurement =
            Image::open(file)?.measure(&Layout::default(), &[self.hash()], |_| Ok(()))?;
        Ok(self.sign_digest(measurement.digest(self.hash()), claims)?)
    }

    /// Writes `file` to `out` with a signature in place of any that it had.
    pub fn sign_program(
        &self,
        file: impl Read + Seek,
        claims: &Claims,
        out: &mut impl Write,
    ) -> Result<(), Error> {
        let mut image = Image::open(file)?;
        let layout = appended::layout(&mut image)?;
        let measurement = image.measure(&layout, &[self.hash()], |chunk| out.write_all(chunk))?;
        let signature = self.sign_digest(measurement.digest(self.hash()), claims)?;
        Ok(out.write_all(&appended::tail(&signature))?)
    }

    /// As [`Self::sign_program`], and compressed as `file` was.
    pub fn sign_module(&self, file: impl Read + Seek, out: &mut impl Write) -> Result<(), Error> {
        let image = Image::open(file)?;
        if appended::is_elf(&image.head) {
            return Ok(out.write_all(&self.signed_module(image)?)?);
        }
        let packed =
            Packed::open(image)?.ok_or_else(|| FaultKind::Malformed.because("not a module"))?;
        let module = self.signed_module(Image::open(Cursor::new(packed.module))?)?;
        Ok(packed.compression.pack(&module, out)?)
    }

    fn signed_module(&self, mut image: Image<impl Read + Seek>) -> Result<Vec<u8>, Error> {
        image.check_fits("a module")?;
        let layout = appended::layout(&mut image)?;
        let mut module = Vec::new();
        image.measure(&layout, &[], |chunk| module.write_all(chunk))?;
        module.extend(appended::tail(&self.sign_content(&module)?));
        Ok(module)
    }
}
