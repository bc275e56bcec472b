//! The history of changes: who made each, when and why, and what it added and removed.
//!
//! Each change is a file, whose first line holds the digest of the rest and of the previous first
//! line. The policy holds the digest of the last, and so the host key vouches for the whole chain.

mod directory;
mod entry;
mod file;
mod head;
mod reader;
mod step;
mod undo;
mod writer;

pub(crate) use directory::History;
pub use entry::{Act, Actor, Entry, Initiator};
pub(crate) use head::{DOCUMENT as HEAD, Head};
pub use step::{Affected, Effect, Line, Step};
pub(crate) use undo::UndoError;
pub(crate) use writer::{Account, commit, note_without_store};
pub use writer::{commit_without_daemon, create_store};
