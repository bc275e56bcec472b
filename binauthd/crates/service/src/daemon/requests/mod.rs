//! What each request does.

mod access;
mod attest;
mod caller;
mod events;
mod explain;
mod history;
mod identify;
mod install;
mod items;
mod join;

use std::{
    collections::BTreeSet,
    io::{self, BufReader, Write},
    os::unix::net::UnixStream,
};

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use binauth_host::child::Parent;
use binauth_policy::{Edit, Item, Origins, Record, image};
use binauth_trust::bundle::Envelope;
use jiff::Timestamp;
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
        protocol::{ImageInUse, Reply, Request, Summary},
        wire,
    },
    enforcer::{Action, Change, Now, read_essentials},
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
    let by_caller = |action, options| {
        let actor = caller.actor(&options);
        Change::new(action, options, actor)
    };
    let submit =
        |action, options| changes::submit(daemon, by_caller(action, options)).map(encode_summary);
    let rekey = |protection, options| {
        let actor = caller.actor(&options);
        enforcer
            .rekey(protection, options, actor)
            .map(encode_summary)
    };
    // No answer may show a record that has ended.
    if enforcer.state().temporary.ended_by(Now::read()).is_some() {
        enforcer.fresh_state();
    }
    // Answers are encoded first and sent afterwards, so that no slow reader holds the policy.
    let answer = match request {
        Request::Status => encode([status(daemon)]),
        Request::ThoroughStatus => encode([thorough_status(daemon)]),
        Request::Explain(file) => encode([explain(daemon, caller, file)?]),
        Request::Events { filter, follow } => {
            return events::send(daemon, caller, &filter, follow, connection.get_ref());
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
        Request::Items {
            records: true,
            beside,
        } => {
            return items::send(enforcer, beside.as_deref(), connection.get_ref());
        }
        Request::Items { records: false, .. } => encode(enforcer.policy().non_record_items()),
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
        Request::CheckKernel => encode([daemon.kernel_watch.check_now()?]),
        Request::History(query) => return history::send(enforcer, &query, *connection.get_ref()),
        Request::LastUses { is_thorough } => {
            catch_up_with_uses(daemon, is_thorough);
            encode(daemon.runs.last_uses.all())
        }
        Request::ImagesInUse => {
            let in_use = |it| {
                Some(ImageInUse {
                    id: image::id_of(it)?,
                    device: it.device,
                })
            };
            encode(daemon.containers.bindings().iter().filter_map(in_use))
        }
        Request::ProgramsOf { unit } => {
            catch_up_with_uses(daemon, true);
            encode(daemon.runs.last_uses.programs_of(&unit))
        }
        Request::RequestAccess {
            descriptor,
            comment,
        } => encode([access::request(daemon, caller, descriptor, &comment)?]),
        Request::AccessRequests => encode(daemon.access_requests.open(Timestamp::now())?),
        Request::CloseRequests(closed) => {
            return daemon.access_requests.close(&closed, Timestamp::now());
        }
        Request::Challenge { seconds } => encode([enforcer.challenge(seconds)?]),
        Request::Join(profile) => return join(daemon, caller, &profile),
        Request::BeginInstall { scripts, options } => {
            return install::begin(daemon, caller, &scripts, &options);
        }
        Request::Installed => encode(daemon.installs.effects_of(enforcer, caller.pid as u32)?),
        Request::EndInstall => return daemon.installs.end(caller.pid as u32),
        Request::Change {
            count,
            base_serial,
            options,
        } => {
            let edits = receive_all(connection, count, |edit| match edit {
                Edit::Add(record) | Edit::Replace(record) => Some(record),
                _ => None,
            })?;
            let change = Change {
                base_serial,
                ..by_caller(Action::Edit(edits), options)
            };
            encode_summary(changes::submit(daemon, change)?)
        }
        Request::Restore {
            count,
            history,
            options,
        } => {
            let items = receive_all(connection, count, |item| match item {
                Item::Record(record) => Some(record),
                _ => None,
            })?;
            let history = receive_all(connection, history, |_| None)?;
            submit(
                Action::Restore(items.into_iter().collect(), history),
                options,
            )?
        }
        Request::Mode {
            mode,
            seconds,
            options,
        } => submit(Action::SetMode { mode, seconds }, options)?,
        Request::Bundle { count, options } => {
            let (envelope, actor) = (receive_bundle(connection, count)?, caller.actor(&options));
            encode_summary(changes::apply_bundle(daemon, envelope, options, actor)?)
        }
        Request::RemoveBundle(options) => submit(Action::RemoveBundle, options)?,
        Request::Undo { serial, options } => submit(Action::Undo(serial), options)?,
        Request::Rekey(options) => rekey(KeyProtection::TpmIfPresent, options)?,
        Request::RekeyWithoutTpm(options) => rekey(KeyProtection::FileOnly, options)?,
        Request::Unseal { signature, options } => submit(Action::Unseal(signature), options)?,
        Request::Seal(options) => submit(Action::Seal, options)?,
        Request::Reload(options) => {
            let actor = caller.actor(&options);
            encode_summary(changes::reload(daemon, options, actor)?)
        }
    };
    Ok(connection.get_mut().write_all(&answer?)?)
}

fn catch_up_with_uses(daemon: &Daemon, is_thorough: bool) {
    daemon.runs.flush(&daemon.enforcer, &daemon.events);
    if is_thorough {
        daemon.runs.last_uses.survey(&daemon.enforcer);
    }
}

/// In parts, since a line has a limit.
fn encode_summary(mut summary: Summary) -> io::Result<Vec<u8>> {
    let files = std::mem::take(&mut summary.files);
    let further = files.chunks(100).map(|files| Summary {
        files: files.into(),
        ..Summary::default()
    });
    encode([summary].into_iter().chain(further))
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
    let mut origins = Origins::default();
    let receive = |_| {
        let mut received = wire::receive(&mut *connection, wire::MAX_LINE)?;
        if let Some(record) = record_in(&mut received) {
            origins.share(&mut record.origin);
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
