//! The host key.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

use ring::{
    hmac,
    rand::{SecureRandom, SystemRandom},
};

use crate::files;

pub(super) type Mac = [u8; 32];

/// What a MAC is for, so that none can stand in for another.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Item = 1,
    Membership = 2,
    Seal = 3,
    Frame = 4,
}

pub(super) struct Key(hmac::Key);

impl Key {
    const LEN: usize = 32;

    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let mut bytes = [0; Self::LEN];
        SystemRandom::new()
            .fill(&mut bytes)
            .map_err(|_| io::Error::other("no random numbers"))?;
        files::create_private_dir(path.parent().unwrap_or(path))?;
        files::replace(path, |file| file.write_all(&bytes))?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let bytes = files::read_trusted(path, Self::LEN as u64)?;
        if bytes.len() != Self::LEN {
            return Err(io::Error::other(format!(
                "it is not {} bytes long",
                Self::LEN
            )));
        }
        if fs::metadata(path)?.mode() & 0o044 != 0 {
            return Err(io::Error::other(
                "users other than root can read it; chmod it to 600",
            ));
        }
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    pub(super) fn signer(&self, purpose: Purpose) -> Signer {
        let mut context = hmac::Context::with_key(&self.0);
        context.update(&[purpose as u8]);
        Signer(context)
    }

    pub(super) fn mac(&self, purpose: Purpose, message: &[u8]) -> Mac {
        let mut signer = self.signer(purpose);
        signer.update(message);
        signer.finish()
    }
}

pub(super) struct Signer(hmac::Context);

impl Signer {
    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(super) fn finish(self) -> Mac {
        let mut mac = Mac::default();
        mac.copy_from_slice(self.0.sign().as_ref());
        mac
    }
}
