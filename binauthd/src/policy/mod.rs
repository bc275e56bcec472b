//! Records, the rules for changing a set of them, and verdicts. No I/O.

mod assess;
mod change;
mod compile;
mod digest;
mod mode;
mod mounts;
mod path;
mod record;
mod set;

pub(crate) use assess::{Facts, View};
pub(crate) use binauth_common::{decision::Reason, rules::Privileges};
pub(crate) use change::Delta;
pub(crate) use compile::{Compiled, Compiler};
pub(crate) use digest::{Digest, Hasher};
pub(crate) use mode::{Mode, ModeSetting, Revert};
pub(crate) use mounts::{Device, FilePlace, Mount, Mounts};
pub(crate) use path::RawPath;
pub(crate) use record::{Edit, InvalidRecord, Origin, Record, State};
pub(crate) use set::{Item, Policy};
