//! cosign's signatures on container images, made with a key or with a certificate from Fulcio.

mod formats;
mod keyless;
#[cfg(test)]
mod tests;

use binauth_policy::{Digest, config::signed_images::Rule};

pub use self::formats::ImageSignature;
use self::{
    formats::{Parsed, has_signed, public_key},
    keyless::Identity,
};
use super::{Fault, FaultKind, armor, fault::first_success};

/// The signer that a rule names.
pub struct ImageSigner(Signer);

enum Signer {
    /// A `SubjectPublicKeyInfo`.
    Key(Vec<u8>),
    Keyless(Identity),
}

impl ImageSigner {
    pub fn of(rule: &Rule) -> Result<Self, Fault> {
        let about = |key| {
            move |fault: Fault| {
                fault.kind.because(format_args!(
                    "`{key}` in [[signed_images]]: {}",
                    fault.detail
                ))
            }
        };
        let Some(key) = &rule.key else {
            return Ok(Self(Signer::Keyless(
                Identity::of(rule).map_err(about("trust_root"))?,
            )));
        };
        let read = || match <[_; 1]>::try_from(armor::objects(key.as_bytes(), &["PUBLIC KEY"])?) {
            Ok([info]) => public_key(&info).map(drop).map(|()| info),
            Err(_) => {
                Err(FaultKind::Malformed.because("expected one public key, such as cosign.pub"))
            }
        };
        Ok(Self(Signer::Key(read().map_err(about("key"))?)))
    }

    /// Passes if one of `signatures` is this signer's, on the manifest or index with this digest.
    pub fn verify(&self, manifest: Digest, signatures: &[ImageSignature]) -> Result<(), Fault> {
        let attempts = signatures
            .iter()
            .map(|it| self.verify_one(manifest, &it.parse()?));
        first_success(attempts, || {
            FaultKind::Unsigned.because("its registry has no signature for it")
        })
    }

    fn verify_one(&self, manifest: Digest, parsed: &Parsed) -> Result<(), Fault> {
        match &self.0 {
            Signer::Key(info)
                if has_signed(&public_key(info)?, &parsed.message, &parsed.signature) => {}
            Signer::Key(_) => {
                return Err(FaultKind::Untrusted.because("it is signed with another key"));
            }
            Signer::Keyless(identity) => identity.verify(parsed)?,
        }
        if parsed.subjects.contains(&manifest) {
            Ok(())
        } else {
            Err(FaultKind::Altered.because("its signature was made for another image"))
        }
    }
}
