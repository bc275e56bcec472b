//! The control socket: one request per connection, in JSON lines.

mod client;
mod event;
pub(crate) mod protocol;
pub(crate) mod wire;

pub(crate) use client::{Client, ClientError};
pub(crate) use event::{Event, Verdict};
