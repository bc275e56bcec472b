//! Makes and checks signatures: CMS for ELF files, modules and scripts, Authenticode for PE, and
//! cosign's for container images.
//!
//! Opens no file and reads no clock; callers pass in readers and the time.

mod algorithm;
mod appended;
mod armor;
mod authenticode;
mod certificate;
mod chain;
mod claims;
mod cms;
mod cosign;
mod crl;
mod der;
mod examine;
mod extension;
mod fault;
mod image;
mod key;
mod key_pair;
mod module;
mod name;
mod oid;
mod path;
mod path_fault;
mod sign;
#[cfg(test)]
mod tests;
mod timestamp;

pub use armor::is_der;
pub use certificate::{Certificate, Usage};
pub use chain::{Anchor, Chain, Credentials, Trust};
pub use claims::{Claims, capability_name};
pub use cosign::{ImageSignature, ImageSigner};
pub use crl::Crl;
pub use examine::{Examined, Format, Signature, examine};
pub use fault::{Error, Fault, FaultKind};
pub use image::MAX_LEN;
pub use key::Signer;
pub use sign::Holder;
