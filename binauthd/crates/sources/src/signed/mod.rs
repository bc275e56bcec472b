//! Records that rest on a vendor's signature.

mod admission;
pub mod examiner;
pub mod files;
mod privileges;
mod session;
pub mod watcher;

pub use admission::Verdict;
pub use session::Session;
