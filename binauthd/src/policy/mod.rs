//! Records, the rules for changing a set of them, and verdicts. No I/O.

mod assess;
mod binding;
mod change;
mod compile;
mod digest;
mod mode;
mod mounts;
mod path;
mod profile_names;
mod profiles;
mod programs;
mod record;
mod record_json;
mod scope;
mod set;
mod settings;
mod table;
mod unit;

pub(crate) use assess::{Circumstances, Facts, View};
pub(crate) use binauth_common::{decision::Reason, rules::Privileges};
pub(crate) use binding::CgroupPattern;
pub(crate) use change::Delta;
pub(crate) use compile::{Compiled, Compiler};
pub(crate) use digest::{Digest, Hasher};
pub(crate) use mode::{Mode, ModeSetting, Revert};
pub(crate) use mounts::{Device, FilePlace, Mount, Mounts};
pub(crate) use path::RawPath;
pub(crate) use profiles::{Profile, Profiles};
pub(crate) use programs::Interpreters;
pub(crate) use record::{Edit, InvalidRecord, Origin, Record, State};
pub(crate) use record_json::JsonRecord;
pub(crate) use scope::Scope;
pub(crate) use set::{Item, Policy};
pub(crate) use settings::{Door, Doors, Name, Settings};
pub(crate) use unit::UnitPattern;
