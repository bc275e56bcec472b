//! Records and the rules for changing a set of them. No I/O.

mod digest;
mod path;
mod record;

pub(crate) use digest::{Digest, Hasher};
pub(crate) use path::RawPath;
pub(crate) use record::{Edit, Origin, Record, State};
