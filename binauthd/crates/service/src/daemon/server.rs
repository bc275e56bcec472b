//! Accepts connections to the control socket, and bounds what ordinary users can hold.

use std::{
    collections::HashMap,
    fs,
    io::{BufReader, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, ensure};
use binauth_host::{files, sync::lock};
use binauth_policy::{InvalidRecord, paths};
use binauth_trust::bundle;
use tokio::{net::UnixListener, task::spawn_blocking};

use super::{
    context::Daemon,
    requests::{self, Caller},
};
use crate::{
    control::{
        protocol::{Declined, Reply, Request},
        wire,
    },
    enforcer::Refusal,
    history::UndoError,
};

const MAX_CONNECTIONS_PER_USER: usize = 16;
const MAX_USER_CONNECTIONS: usize = 128;
const MAX_USER_LINE: u64 = 32 << 10;
/// How long a peer may stay silent, or leave an answer unread.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn bind() -> anyhow::Result<UnixListener> {
    // We hold the store's lock, so no other daemon is listening there.
    let listener =
        files::remove(paths::SOCKET.as_ref()).and_then(|()| UnixListener::bind(paths::SOCKET));
    // Anyone may connect; each request is authorised by the peer's credentials.
    listener
        .and_then(|listener| {
            fs::set_permissions(paths::SOCKET, fs::Permissions::from_mode(0o666)).map(|()| listener)
        })
        .with_context(|| format!("cannot listen on {}", paths::SOCKET))
}

/// Open connections by user. Root's are not counted, so nobody can crowd root out.
#[derive(Default)]
struct Connections(Mutex<HashMap<u32, usize>>);

impl Connections {
    fn admit(&self, uid: u32) -> bool {
        let mut open = lock(&self.0);
        let has_room = open.values().sum::<usize>() < MAX_USER_CONNECTIONS
            && open
                .get(&uid)
                .is_none_or(|&count| count < MAX_CONNECTIONS_PER_USER);
        if uid != 0 && has_room {
            *open.entry(uid).or_default() += 1;
        }
        uid == 0 || has_room
    }

    fn release(&self, uid: u32) {
        let mut open = lock(&self.0);
        if let Some(count) = open.remove(&uid).filter(|&count| count > 1) {
            open.insert(uid, count - 1);
        }
    }
}

pub(super) async fn serve(daemon: Arc<Daemon>, listener: UnixListener) {
    let connections = Arc::new(Connections::default());
    loop {
        let accepted = listener
            .accept()
            .await
            .and_then(|(stream, _)| Ok((stream.peer_cred()?, stream.into_std()?)));
        let Ok((peer, stream)) = accepted else {
            // Out of descriptors or memory; trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let caller = Caller {
            uid: peer.uid(),
            pid: peer.pid().unwrap_or(0),
        };
        if !connections.admit(caller.uid) {
            conclude(
                &stream,
                Reply::Failed("too many connections to binauthd; try again".into()),
            );
            continue;
        }
        let (daemon, connections) = (daemon.clone(), connections.clone());
        spawn_blocking(move || {
            let outcome = converse(&daemon, caller, &stream);
            conclude(&stream, outcome.map_or_else(failure, |()| Reply::End));
            connections.release(caller.uid);
        });
    }
}

fn converse(daemon: &Daemon, caller: Caller, stream: &UnixStream) -> anyhow::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let mut reader = BufReader::with_capacity(1 << 16, stream);
    let request: Request = wire::receive(
        &mut reader,
        if caller.is_root() {
            wire::MAX_LINE
        } else {
            MAX_USER_LINE
        },
    )?;
    ensure!(
        caller.is_root() || request.is_open_to_all(),
        "permission denied: only root may do this"
    );
    requests::handle(daemon, caller, request, &mut reader)
}

/// Tells a request that was understood and turned down from one that went wrong.
fn failure(error: anyhow::Error) -> Reply<()> {
    if let Some(Refusal::Outdated) = error.downcast_ref() {
        Reply::Outdated
    } else if error.is::<Refusal>()
        || error.is::<bundle::Refusal>()
        || error.is::<UndoError>()
        || error.is::<InvalidRecord>()
        || error.is::<Declined>()
    {
        Reply::Declined(error.to_string())
    } else {
        Reply::Failed(format!("{error:#}"))
    }
}

fn conclude(mut stream: &UnixStream, reply: Reply<()>) {
    let mut line = Vec::new();
    // A peer that has gone needs no answer.
    let _ = wire::send(&mut line, &reply).and_then(|()| stream.write_all(&line));
}
