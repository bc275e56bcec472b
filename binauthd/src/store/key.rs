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

use crate::{files, tpm::Tpm};

pub(super) type Mac = [u8; 32];

/// What a MAC is for, so that none can stand in for another.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Item = 1,
    Membership = 2,
    Seal = 3,
    Frame = 4,
    Anchor = 5,
    Fingerprint = 6,
}

/// Starts a key file that only the TPM can read. Any other holds the key itself.
const SEALED: &[u8] = b"binauth sealed key 1\n";

pub(super) struct Key {
    secret: hmac::Key,
    pub(super) is_sealed: bool,
}

impl Key {
    const LEN: usize = 32;
    const MAX_FILE_LEN: u64 = 2048;

    fn new(bytes: &[u8], is_sealed: bool) -> Self {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, bytes);
        Self { secret, is_sealed }
    }

    /// Sealed to `tpm`, if that is given.
    pub(super) fn create(path: &Path, tpm: Option<&Path>) -> io::Result<Self> {
        let mut bytes = [0; Self::LEN];
        SystemRandom::new()
            .fill(&mut bytes)
            .map_err(|_| io::Error::other("no random numbers"))?;
        let sealed = tpm.map(|tpm| Tpm::open(tpm)?.seal(&bytes)).transpose();
        let sealed = sealed.map_err(io::Error::other)?;
        let content = sealed.map_or(bytes.into(), |sealed| [SEALED, &sealed].concat());
        files::create_private_dir(path.parent().unwrap_or(path))?;
        files::replace(path, |file| file.write_all(&content))?;
        Ok(Self::new(&bytes, tpm.is_some()))
    }

    pub(super) fn read(path: &Path, tpm: &Path) -> io::Result<Self> {
        let content = files::read_trusted(path, Self::MAX_FILE_LEN)?;
        let sealed = content.strip_prefix(SEALED);
        let bytes = match sealed {
            Some(sealed) => Tpm::ask(tpm, |tpm| tpm.unseal(sealed)).map_err(|error| {
                io::Error::other(format!(
                    "it is sealed to a TPM, and {error}. If that TPM is gone for good, run \
                     `binauth init --reset`, and then `binauth restore FILE` if you have a backup"
                ))
            })?,
            None => content.clone(),
        };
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
        Ok(Self::new(&bytes, sealed.is_some()))
    }

    pub(super) fn signer(&self, purpose: Purpose) -> Signer {
        let mut context = hmac::Context::with_key(&self.secret);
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
