//! What each request does.

mod attest;
mod caller;
mod events;
mod explain;
mod identify;
mod join;

use std::{
    collections::{BTreeSet, HashSet},
    io::{self, BufReader, Write},
    os::unix::net::UnixStream,
    sync::Arc,
};

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use binauth_host::child::Parent;
use binauth_policy::{Edit, Item, Origin, Record};
use binauth_trust::bundle::Envelope;
use serde::{Serialize, de::DeserializeOwned};

pub(super) use self::caller::Caller;
use self::{explain::explain, identify::identify, join::join};
use super::{
    changes,
    context::Daemon,
    status::{status, thorough_status},
};
use crate::{
    bundle_file,
    control::{
        protocol::{Reply, Request},
        wire,
    },
    enforcer::{Action, Change, read_essentials},
    store::KeyProtection,
};

/// The most edits or items in one change.
const MAX_CHANGE: usize = 4_000_000;

type Connection<'a> = BufReader<&'a UnixStream>;

pub(super) fn handle(
    daemon: &Daemon,
    caller: Caller,
    request: Request,
    connection: &mut Connection<'_>,
) -> anyhow::Result<()> {
    let enforcer = &daemon.enforcer;
    let submit = |action, options| changes::submit(daemon, Change::new(action, options));
    // Answers are encoded first and sent afterwards, so that no slow reader holds the policy.
    let answer = match request {
        Request::Status => encode([status(daemon)]),
        Request::ThoroughStatus => encode([thorough_status(daemon)]),
        Request::Explain(file) => encode([explain(enforcer, caller, file)?]),
        Request::Events { since, follow } => {
            return events::send(&daemon.events, caller, since, follow, connection.get_ref());
        }
        Request::Identify { descriptor } => encode([identify(enforcer, caller, descriptor)?]),
        Request::Attest { nonce } => encode(attest::report(daemon, nonce.as_ref())?.into_parts()),
        Request::Measure { descriptor } => {
            encode([attest::measure_file(daemon, caller, descriptor)?])
        }
        Request::Records { under } => {
            let policy = enforcer.policy();
            let records = under.iter().flat_map(|path| policy.records_under(path));
            encode(records.collect::<BTreeSet<_>>())
        }
        Request::Items { records: true } => encode(&enforcer.policy().items),
        Request::Items { records: false } => encode(enforcer.policy().non_record_items()),
        Request::RefusedEssentials => {
            let filesystems = &enforcer.fresh_state().filesystems;
            let essentials = read_essentials(&filesystems.mounts, &enforcer.prober);
            let refused = essentials.refused_by(filesystems.view(&*enforcer.policy()));
            encode(refused.into_iter().map(|(path, _)| path))
        }
        Request::Verify => {
            let state = enforcer.state();
            encode(binauth_kernel::verify(
                state.config.profiles.features.union(state.features()),
            )?)
        }
        Request::Change {
            count,
            base_serial,
            options,
        } => {
            let edits = receive_all(connection, count, |edit| match edit {
                Edit::Add(record) | Edit::Replace(record) => Some(record),
                _ => None,
            })?;
            let action = Action::Edit(edits);
            encode([changes::submit(
                daemon,
                Change {
                    action,
                    options,
                    base_serial,
                },
            )?])
        }
        Request::Restore { count, options } => {
            let items = receive_all(connection, count, |item| match item {
                Item::Record(record) => Some(record),
                _ => None,
            })?;
            encode([submit(
                Action::Restore(items.into_iter().collect()),
                options,
            )?])
        }
        Request::Mode {
            mode,
            seconds,
            options,
        } => encode([submit(Action::SetMode { mode, seconds }, options)?]),
        Request::Bundle { count, options } => encode([changes::apply_bundle(
            daemon,
            receive_bundle(connection, count)?,
            options,
        )?]),
        Request::RemoveBundle(options) => encode([submit(Action::RemoveBundle, options)?]),
        Request::Undo(options) => encode([submit(Action::Undo, options)?]),
        Request::Rekey(options) => encode([enforcer.rekey(KeyProtection::TpmIfPresent, options)?]),
        Request::RekeyWithoutTpm(options) => {
            encode([enforcer.rekey(KeyProtection::FileOnly, options)?])
        }
        Request::Challenge { seconds } => encode([enforcer.challenge(seconds)?]),
        Request::Unseal { signature, options } => {
            encode([submit(Action::Unseal(signature), options)?])
        }
        Request::Seal(options) => encode([submit(Action::Seal, options)?]),
        Request::Join(profile) => return join(daemon, caller, &profile),
        Request::Reload(options) => encode([changes::reload(daemon, options)?]),
    };
    Ok(connection.get_mut().write_all(&answer?)?)
}

fn encode<T: Serialize>(items: impl IntoIterator<Item = T>) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    items
        .into_iter()
        .try_for_each(|item| wire::send(&mut lines, &Reply::Item(item)))?;
    Ok(lines)
}

/// Records of equal origin come to share it, as they do when read from the store.
fn receive_all<T: DeserializeOwned>(
    connection: &mut Connection<'_>,
    count: usize,
    record_in: impl Fn(&mut T) -> Option<&mut Record>,
) -> anyhow::Result<Vec<T>> {
    ensure!(
        count <= MAX_CHANGE,
        "a change may have at most {MAX_CHANGE} items, and this has {count}"
    );
    let mut origins = HashSet::<Arc<Origin>>::new();
    let receive = |_| {
        let mut received = wire::receive(&mut *connection, wire::MAX_LINE)?;
        if let Some(record) = record_in(&mut received) {
            match origins.get(&record.origin) {
                Some(shared) => record.origin = shared.clone(),
                None => drop(origins.insert(record.origin.clone())),
            }
        }
        Ok(received)
    };
    (0..count).map(receive).collect()
}

/// The file comes in pieces of base64.
fn receive_bundle(connection: &mut Connection<'_>, count: usize) -> anyhow::Result<Envelope> {
    let mut file = Vec::new();
    for piece in receive_all::<String>(connection, count, |_| None)? {
        BASE64_STANDARD.decode_vec(piece, &mut file)?;
    }
    Ok(bundle_file::open(Parent::Daemon, &file)??)
}
