//! The control socket: one request per connection, in JSON lines.

mod client;
mod event;
mod event_filter;
mod patient;
pub mod protocol;
pub mod wire;

pub use client::{Client, ClientError};
pub use event::{ContainerLayer, Event, Verdict};
pub use event_filter::EventFilter;
