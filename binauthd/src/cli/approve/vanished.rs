//! Content that was refused under names that have gone, as when a program unpacks a library to a
//! random name and deletes it.

use std::sync::Arc;

use binauth_policy::{Origin, Privileges, RawPath, Record, software::naming::Naming};
use binauth_service::control::Event;

/// Allows the event's content anywhere, since its next name will be another.
pub(super) fn record(event: &Event) -> Option<Record> {
    let id = Naming::default().generic_id(event.path.as_path());
    let origin = Arc::new(Origin::new(id.to_string(), "file"));
    Some(Record {
        any_location: true,
        // Nobody can see a set-ID bit or a capability of it now, so none is allowed.
        privileges: Some(Privileges::default()),
        ..Record::new(RawPath::default(), event.sha256?, event.size, origin)
    })
}
