//! The daemon's threads around a fake kernel. Nothing here attaches a hook or opens a socket.

use std::{
    io::{BufReader, Read},
    os::{fd::AsRawFd, unix::net::UnixStream},
    sync::{Arc, Mutex, mpsc},
    thread,
};

use binauth_common::{
    decision::Layer,
    event::{Hook, Kind},
};
use binauth_host::clock::boot_time;
use binauth_kernel::{KernelEvent, SharedProber};
use binauth_policy::{Device, Digest, Edit, FilePlace, Privileges, Reason, testing::record};
use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::Value;

use super::{
    access_requests::AccessRequests,
    changes,
    context::Daemon,
    events::{Events, Runs},
    hasher::BackgroundHasher,
    last_use::LastUses,
    logging::Log,
    metrics,
    requests::{Caller, handle},
    run::spawn_workers,
};
use crate::{
    control::protocol::{OpenFile, Options, Request},
    enforcer::{self, Action, Change, tests::TestHost},
    history::Actor,
};

fn start(host: &mut TestHost) -> Arc<Daemon> {
    let enforcer = enforcer::spawn(
        host.enforcer.take().unwrap(),
        SharedProber::default(),
        |_| (),
    )
    .unwrap();
    let measurer = Arc::default();
    let (events, inboxes) =
        Events::new(None, host.home.path().join("events"), Arc::clone(&measurer));
    let last_uses = LastUses::load(host.home.path().join("last-used"), None);
    let runs = Runs::new(None, host.home.path().join("runs"), last_uses);
    let hasher = BackgroundHasher::new(enforcer.clone(), false);
    let daemon = Arc::new(Daemon::new(
        enforcer,
        (events, runs),
        Arc::default(),
        AccessRequests::new(host.home.path().join("requests")),
        measurer,
        hasher,
        Log::default(),
    ));
    spawn_workers(&daemon, inboxes).unwrap();
    daemon
}

/// The items of the answer.
fn ask(daemon: &Daemon, request: Request) -> Vec<Value> {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    let caller = Caller {
        uid: 0,
        pid: std::process::id() as i32,
    };
    handle(daemon, caller, request, &mut BufReader::new(&ours)).unwrap();
    drop(ours);
    let mut answer = String::new();
    theirs.read_to_string(&mut answer).unwrap();
    answer
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["item"].take())
        .collect()
}

fn refusal() -> KernelEvent {
    let place = |path: &str| FilePlace {
        device: Device(0),
        path: path.into(),
    };
    KernelEvent {
        kind: Kind::Denied,
        hook: Hook::Exec,
        reason: Reason::NotEnrolled,
        time: boot_time(),
        file: place("/dropped"),
        inode: 1,
        sha256: None,
        pid: 7,
        execs: 0,
        uid: 1000,
        login_uid: None,
        session: None,
        terminal: None,
        arguments: Vec::new(),
        exe: place("/sh"),
        parent_pid: 1,
        parent: "init".into(),
        cgroup: "/".into(),
        profile: 0,
        image: None,
        layer: Layer::NONE,
    }
}

#[test]
fn readers_get_answers_while_a_change_and_the_disk_are_stuck() {
    let mut host = TestHost::new();
    // Opening this for writing waits for ever, as a frozen disk would.
    mkfifoat(CWD, host.home.path().join("events"), Mode::RWXU).unwrap();
    let daemon = start(&mut host);
    let serial = daemon.enforcer.policy().serial;
    let ((reached, is_stuck), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    host.kernel.intercept(move |call| {
        if call == "apply" {
            reached.send(())?;
            released.lock().unwrap().recv()?;
        }
        Ok(())
    });

    thread::scope(|scope| {
        // Dropped by a failing assertion too, which lets the change end.
        let release = release;
        let change = Change::new(
            Action::Edit(vec![Edit::Add(record("/opt/b", "B"))]),
            Options::default(),
            Actor::daemon(),
        );
        let changing = scope.spawn(|| changes::submit(&daemon, change));
        is_stuck.recv().unwrap();
        daemon.events.enqueue(refusal());

        let status = scope.spawn(|| ask(&daemon, Request::Status));
        let page = scope.spawn(|| metrics::render(&daemon));
        let file = tempfile::NamedTempFile::new().unwrap();
        let explanation = ask(
            &daemon,
            Request::Explain(OpenFile {
                descriptor: file.as_raw_fd(),
                sha256: Digest::of(b""),
                size: 0,
                privileges: Privileges::default(),
                user: None,
                profile: None,
                is_library: false,
                wants_history: true,
                container: None,
            }),
        );
        assert_eq!(explanation[0]["verdict"], "denied");
        assert_eq!(status.join().unwrap()[0]["serial"], serial);
        let refused = r#"binauth_profile_refusals_total{profile="host",verdict="denied"} 1"#;
        assert!(page.join().unwrap().lines().any(|line| line == refused));
        let events = ask(
            &daemon,
            Request::Events {
                filter: Default::default(),
                follow: false,
            },
        );
        assert_eq!(events[0]["path"], "/dropped");

        assert!(!changing.is_finished());
        release.send(()).unwrap();
        assert_eq!(changing.join().unwrap().unwrap().serial, serial + 1);
    });
    assert_eq!(ask(&daemon, Request::Status)[0]["serial"], serial + 1);
}
