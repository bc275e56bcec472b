//! The host key.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use binauth_host::{files, tpm::Tpm};
use ring::{
    hmac,
    rand::{SecureRandom, SystemRandom},
};

use super::StoreError;

pub(super) type Mac = [u8; 32];

/// What a MAC is for, so that none can stand in for another.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Item = 1,
    Membership = 2,
    Seal = 3,
    Frame = 4,
    RollbackGuard = 5,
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

    pub(super) fn read(path: &Path, tpm: &Path) -> Result<Self, StoreError> {
        let unusable = |error| StoreError::Key {
            path: path.into(),
            error,
        };
        let content = files::read_trusted(path, Self::MAX_FILE_LEN).map_err(unusable)?;
        let sealed = content.strip_prefix(SEALED);
        let bytes = match sealed {
            Some(sealed) => Tpm::ask(tpm, |tpm| tpm.unseal(sealed)).map_err(StoreError::Unseal)?,
            None => content.clone(),
        };
        if bytes.len() != Self::LEN {
            let fault = format!("it is not {} bytes long", Self::LEN);
            return Err(unusable(io::Error::other(fault)));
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

/// Makes the key file root's alone, and warns if it was not. Refusing such a key would turn a slip
/// of `chmod` into a boot without the policy.
pub(super) fn hide(path: &Path) -> Option<String> {
    let mode = fs::metadata(path).ok()?.mode() & 0o777;
    (mode & 0o044 != 0).then(|| {
        let outcome = match fs::set_permissions(path, fs::Permissions::from_mode(0o600)) {
            Ok(()) => "and now has 600".into(),
            Err(error) => format!("which cannot be changed ({error})"),
        };
        format!(
            "the host key had mode {mode:o}, {outcome}; if a user may have read it, run `binauth rekey`"
        )
    })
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
