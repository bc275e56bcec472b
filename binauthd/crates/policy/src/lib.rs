//! Records, the rules for changing a set of them, verdicts, and the configuration. No I/O.

#![forbid(unsafe_code)]

mod accounts;
mod assess;
mod cgroup_pattern;
mod change;
mod compile;
pub mod config;
mod digest;
mod document;
pub mod image;
mod members;
mod mode;
pub mod module;
mod mounts;
mod path_pattern;
pub mod paths;
mod policy;
mod preview;
mod profile_names;
mod profile_settings;
mod profiles;
mod programs;
mod raw_path;
mod record;
mod record_json;
pub mod revocation;
mod rule_table;
mod scope;
pub mod software;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
mod unit_pattern;

pub use accounts::{Accounts, Login, Workspace};
pub use assess::{Circumstances, FileFacts, View};
pub use binauth_common::{decision::Reason, rules::Privileges};
pub use cgroup_pattern::CgroupPattern;
pub use change::Delta;
pub use compile::{Compiled, Compiler};
pub use digest::{Digest, Hasher};
pub use document::Document;
pub use mode::{Mode, ModeSetting, Revert};
pub use mounts::{Device, FilePlace, Mount, Mounts};
pub use policy::{Item, Policy};
pub use preview::Preview;
pub use profile_settings::{Images, Name, Protection, Protections, Settings};
pub use profiles::{Profile, Profiles};
pub use programs::Interpreters;
pub use raw_path::{AbsolutePath, RawPath};
pub use record::{Edit, InvalidRecord, Origin, Origins, Record, State};
pub use record_json::JsonRecord;
pub use scope::Scope;
pub use unit_pattern::UnitPattern;
