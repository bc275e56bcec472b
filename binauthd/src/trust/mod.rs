//! The signers that a host trusts, and the records that rest on them. The daemon uses only
//! [`authority`].

mod admission;
pub(crate) mod authority;
mod basis;
pub(crate) mod examiner;
pub(crate) mod files;
pub(crate) mod floors;
mod limits;
mod privileges;
pub(crate) mod replace;
mod session;
mod store;
pub(crate) mod watcher;

pub(crate) use admission::Verdict;
pub(crate) use limits::Limits;
pub(crate) use session::Session;
pub(crate) use store::{Entry, Store};
