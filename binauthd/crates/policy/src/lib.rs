//! Records, the rules for changing a set of them, verdicts, and the configuration. No I/O.

#![forbid(unsafe_code)]

mod assess;
mod binding;
mod change;
mod compile;
pub mod config;
mod digest;
mod document;
mod mode;
pub mod module;
mod mounts;
mod path;
pub mod paths;
mod preview;
mod profile_names;
mod profiles;
mod programs;
mod record;
mod record_json;
mod scope;
mod set;
mod settings;
pub mod software;
mod table;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
mod unit;

pub use assess::{Circumstances, FileFacts, View};
pub use binauth_common::{decision::Reason, rules::Privileges};
pub use binding::CgroupPattern;
pub use change::Delta;
pub use compile::{Compiled, Compiler};
pub use digest::{Digest, Hasher};
pub use document::Document;
pub use mode::{Mode, ModeSetting, Revert};
pub use mounts::{Device, FilePlace, Mount, Mounts};
pub use path::{AbsolutePath, RawPath};
pub use preview::Preview;
pub use profiles::{Profile, Profiles};
pub use programs::Interpreters;
pub use record::{Edit, InvalidRecord, Origin, Record, State};
pub use record_json::JsonRecord;
pub use scope::Scope;
pub use set::{Item, Policy};
pub use settings::{Door, Doors, Name, Settings};
pub use unit::UnitPattern;
