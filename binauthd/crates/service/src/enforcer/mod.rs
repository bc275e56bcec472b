//! The one owner of the policy in force. It runs on a thread of its own, and takes each change in
//! two steps: [`plan`] works it out without I/O, and [`commit`] carries it out. Other threads send
//! it commands, and read what it publishes, through a [`Handle`].

mod change;
mod commit;
mod environment;
mod essentials;
mod handle;
mod listing;
mod lockout;
mod owner;
mod plan;
mod published;
mod refusal;
pub(crate) mod seal;
mod state;
mod storage;
mod temporary;
#[cfg(test)]
pub(crate) mod tests;
mod thread;
mod upkeep;

pub(crate) use change::{Action, Change};
pub(crate) use environment::{Environment, Now};
pub(crate) use essentials::read as read_essentials;
pub(crate) use handle::Handle;
pub(crate) use lockout::require_way_out;
pub(crate) use owner::Enforcer;
pub(crate) use refusal::Refusal;
pub(crate) use state::State;
pub(crate) use storage::Storage;
pub(crate) use thread::spawn;
