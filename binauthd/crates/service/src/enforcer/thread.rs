//! The enforcer's thread: it takes commands in turn, and gathers the facts that each needs.

use std::{
    io, iter,
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{self, Receiver},
    },
    thread,
};

use binauth_host::filesystems::Filesystems;
use binauth_kernel::{Kernel, SharedProber};
use tracing::error;

use super::{Enforcer, Handle, Now, essentials, handle::Command};

/// `observe` runs on that thread, after each change or check, before its caller hears.
pub(crate) fn spawn<K: Kernel + Send + 'static>(
    enforcer: Enforcer<K>,
    prober: SharedProber,
    observe: impl Fn(&Handle) + Send + 'static,
) -> io::Result<Handle> {
    let (commands, inbox) = mpsc::channel();
    let handle = Handle {
        commands,
        published: enforcer.published.clone(),
        is_growth_requested: Arc::default(),
        prober,
        history: enforcer.storage.history(),
    };
    let own = handle.clone();
    thread::Builder::new()
        .name("enforcer".into())
        .spawn(move || serve(enforcer, &inbox, &own, || observe(&own)))?;
    Ok(handle)
}

fn serve<K: Kernel>(
    mut enforcer: Enforcer<K>,
    inbox: &Receiver<Command>,
    handle: &Handle,
    observe: impl Fn(),
) {
    while let Ok(first) = inbox.recv() {
        // One reading of the mounts serves all who asked before it, and they go before slow work.
        let mut waiting: Vec<_> = iter::once(first).chain(inbox.try_iter()).collect();
        let refreshes: Vec<_> = waiting
            .extract_if(.., |command| matches!(command, Command::Refresh(_)))
            .collect();
        if !refreshes.is_empty() {
            refresh(&mut enforcer);
        }
        for command in refreshes.into_iter().chain(waiting) {
            // A reply fails only if its caller has given up waiting.
            match command {
                Command::Refresh(done) => {
                    let _ = done.send(());
                }
                Command::Change(change, reply) => {
                    refresh(&mut enforcer);
                    let filesystems = enforcer.state.filesystems.clone();
                    let essentials = || essentials::read(&filesystems.mounts, &handle.prober);
                    let outcome = enforcer.change(change, Now::read(), &essentials);
                    observe();
                    drop(reply.send(outcome));
                }
                Command::Rekey(protection, change, reply) => {
                    let outcome = enforcer.rekey(protection, change, Now::read());
                    observe();
                    drop(reply.send(outcome));
                }
                Command::Challenge(seconds, reply) => drop(reply.send(enforcer.challenge(seconds))),
                Command::CheckHooks(canary, done) => {
                    enforcer.check_hooks(canary);
                    observe();
                    let _ = done.send(());
                }
                Command::GrowCache(done) => {
                    handle.is_growth_requested.store(false, Ordering::SeqCst);
                    enforcer.grow_cache_if_crowded();
                    let _ = done.send(());
                }
                Command::PeriodicCheck(done) => {
                    refresh(&mut enforcer);
                    enforcer.periodic_check(Now::read());
                    observe();
                    let _ = done.send(());
                }
                Command::Stop(done) => {
                    // The process is about to end, and the store stays locked until it has.
                    std::mem::forget(enforcer);
                    let _ = done.send(());
                    return;
                }
            }
        }
    }
}

fn refresh<K: Kernel>(enforcer: &mut Enforcer<K>) {
    match Filesystems::read(&enforcer.state.config) {
        Ok(filesystems) => enforcer.refresh(filesystems, Now::read()),
        Err(error) => error!("cannot read the mount table: {error}"),
    }
}
