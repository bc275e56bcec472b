//! How a child gives up its privileges. It must still have one thread, since each thread has its
//! own credentials.

use std::{io, path::Path};

use binauth_policy::paths;
use rustix::{
    process::{
        DumpableBehavior, Gid, Resource, Rlimit, Uid, geteuid, set_dumpable_behavior, setrlimit,
    },
    thread::{self, CapabilitySet, CapabilitySets},
};

const NOBODY: u32 = 65534;
const MAX_MEMORY: u64 = 4 << 30;

/// Leaves this process the descriptors that it has. It can open no file and no socket.
pub fn to_open_files() -> io::Result<()> {
    limit(Resource::Nofile, 0)?;
    match become_nobody() {
        // In a build container root may be the only user, and binauth has nothing there to protect.
        Err(_) if !Path::new(paths::RUN_DIR).exists() => {}
        became => became?,
    }
    finish()
}

/// Leaves this process what the user `nobody` may do.
pub fn to_nobody() -> io::Result<()> {
    become_nobody()?;
    finish()
}

fn become_nobody() -> io::Result<()> {
    if !geteuid().is_root() {
        return Ok(());
    }
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    thread::set_thread_groups(&[])
        .and_then(|()| thread::set_thread_res_gid(gid, gid, gid))
        .and_then(|()| thread::set_thread_res_uid(uid, uid, uid))
        .map_err(|error| {
            io::Error::other(format!(
                "cannot give up root, which takes CAP_SETUID and CAP_SETGID: {error}"
            ))
        })
}

fn finish() -> io::Result<()> {
    // Fails only if the limit is lower already.
    let _ = limit(Resource::Data, MAX_MEMORY);
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?;
    thread::set_no_new_privs(true)?;
    // Other processes of the same user must not be able to trace it and change its answer.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn limit(resource: Resource, limit: u64) -> io::Result<()> {
    Ok(setrlimit(
        resource,
        Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        },
    )?)
}
