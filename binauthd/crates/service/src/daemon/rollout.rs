//! This host, as a bundle's roles and stages see it.

use std::fs;

use binauth_policy::{Digest, config::bundle::Settings};
use binauth_trust::bundle::Host;
use jiff::Timestamp;

pub(super) fn this_host(settings: &Settings) -> Host {
    Host {
        roles: settings.roles.clone(),
        position: settings.rollout_position.unwrap_or_else(own_position),
        now: Timestamp::now(),
    }
}

/// The same for every bundle, so that the same hosts go first. Clones of an image may share a
/// machine ID, or a name, but seldom both.
fn own_position() -> u8 {
    let mut identity = fs::read("/etc/machine-id").unwrap_or_default();
    identity.extend(rustix::system::uname().nodename().to_bytes());
    (Digest::of(&identity).words()[0] % 100) as u8
}
