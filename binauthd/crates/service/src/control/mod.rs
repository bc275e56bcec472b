//! The control socket: one request per connection, in JSON lines.

mod client;
mod event;
mod patient;
pub mod protocol;
pub mod wire;

pub use client::{Client, ClientError};
pub use event::{Event, Verdict};
