//! Stores a change together with its place in the history, or neither.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Cursor},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::Context;
use binauth_host::files;
use binauth_policy::{Delta, Digest, Item, Policy};
use jiff::Timestamp;

use super::{
    directory::History,
    entry::{Act, Actor, Entry, Initiator},
    file::{self, Header},
    head::{DOCUMENT, Head},
    step::{Line, Step},
};
use crate::store::{Store, StorePaths, Urgency};

/// Of a change that the disk has no room for, the store takes at most this many steps.
const MAX_UNSAVED_STEPS: usize = 50;

/// What the history is to be told of a change.
pub(crate) struct Account {
    pub(crate) entry: Entry,
    /// The changes from a backup that the history lacks.
    pub(crate) restored: Vec<Line>,
}

impl From<Entry> for Account {
    fn from(entry: Entry) -> Self {
        Self {
            entry,
            restored: Vec::new(),
        }
    }
}

/// Adds the history's new head to `delta`, and stores that. The caller applies it.
pub(crate) fn commit(
    store: &mut Store,
    policy: &Policy,
    delta: &mut Delta,
    account: &Account,
    urgency: Urgency,
) -> anyhow::Result<()> {
    let history = History::beside(store.paths());
    let mut head = history.prepare(Head::of(policy), delta, account, urgency)?;
    delta.append(policy.plan([DOCUMENT.write(Some(&head))?])?);
    store.append(policy, delta, urgency)?;
    // After a failure, readers still find the change, and the next change tries again.
    let _ = history.catch_up(&mut head);
    Ok(())
}

/// For a command that changes the store while no daemon runs.
pub fn commit_without_daemon(
    store: &mut Store,
    policy: &mut Policy,
    action: Act,
    mut delta: Delta,
    comment: Option<String>,
) -> anyhow::Result<()> {
    let account = own_account(policy.serial + 1, action, &delta, comment);
    let urgency = if delta.changes_content() {
        Urgency::Ordinary
    } else {
        Urgency::Urgent
    };
    commit(store, policy, &mut delta, &account, urgency)?;
    policy.apply(&delta);
    tell_auditd(&account.entry);
    Ok(())
}

/// Makes a store that holds `policy`, whose items are the first change of a new chain.
pub fn create_store(
    paths: StorePaths,
    policy: Policy,
    comment: Option<String>,
) -> anyhow::Result<Store> {
    let everything = Delta {
        added: policy.items,
        ..Delta::default()
    };
    let account = own_account(policy.serial, Act::Init, &everything, comment);
    let history = History::beside(&paths);
    let mut head = history.prepare(None, &everything, &account, Urgency::Ordinary)?;
    let mut policy = Policy {
        serial: policy.serial,
        items: everything.added,
    };
    policy
        .items
        .extend(policy.plan([DOCUMENT.write(Some(&head))?])?.added);
    let store = Store::create(paths, &policy)?;
    let _ = history.catch_up(&mut head);
    tell_auditd(&account.entry);
    Ok(store)
}

/// For such a command on a host whose store cannot be used. Nothing here may stop it.
pub(crate) fn note_without_store(paths: &StorePaths, action: Act, comment: Option<String>) {
    let entry = own_account(0, action, &Delta::default(), comment).entry;
    let _ = History::beside(paths).add_unchained(&entry);
    tell_auditd(&entry);
}

/// A stuck auditd must not stand in the way of a command that mends the host.
fn tell_auditd(entry: &Entry) {
    let (record, (done, wait)) = (entry.audit_record(), mpsc::channel());
    let _ = thread::Builder::new().spawn(move || drop(done.send(record.send())));
    let _ = wait.recv_timeout(Duration::from_secs(2));
}

fn own_account(serial: u64, action: Act, delta: &Delta, comment: Option<String>) -> Account {
    let uid = rustix::process::getuid().as_raw();
    let actor = Actor::of_process(std::process::id() as i32, uid, Initiator::Person);
    Entry {
        comment,
        ..Entry::new(serial, Timestamp::now(), action, actor, delta)
    }
    .into()
}

impl History {
    /// For a change that no store can vouch for.
    pub(crate) fn add_unchained(&self, entry: &Entry) -> io::Result<()> {
        files::create_private_dir(&self.directory)?;
        let path = self.path(self.last_number(None) + 1);
        files::replace(&path, |out| {
            file::write(out, Header::new(None, entry.clone()), std::iter::empty())
        })
        .map(drop)
    }

    /// Writes the pending file, and gives the head that makes it count.
    fn prepare(
        &self,
        mut head: Option<Head>,
        delta: &Delta,
        account: &Account,
        urgency: Urgency,
    ) -> anyhow::Result<Head> {
        let caught_up = head.as_mut().map_or(Ok(()), |head| self.catch_up(head));
        let mut last = (
            self.last_number(head.as_ref()),
            head.as_ref().map(|head| head.sha256),
        );
        let header = |previous| Header::new(previous, account.entry.clone());
        let mut unsaved = head.map(|head| head.unsaved).unwrap_or_default();
        let written = caught_up.and_then(|()| {
            files::create_private_dir(&self.directory)?;
            last = self.import(&account.restored, last)?;
            let (sha256, file) = write_file(&self.pending(), header(last.1), Step::all_of(delta))?;
            file.sync_all()?;
            File::open(&self.directory)?.sync_all()?;
            Ok(sha256)
        });
        let number = last.0 + 1;
        let sha256 = match written {
            Err(_) if urgency == Urgency::Urgent => {
                let is_small = Step::all_of(delta).count() <= MAX_UNSAVED_STEPS;
                let (mut text, steps) = (
                    Cursor::new(Vec::new()),
                    Step::all_of(delta).filter(|_| is_small),
                );
                let sha256 = file::write(&mut text, header(last.1), steps)?;
                unsaved.insert(number, String::from_utf8(text.into_inner())?);
                sha256
            }
            written => written.with_context(|| {
                format!("cannot save the change to {}", self.directory.display())
            })?,
        };
        Ok(Head {
            number,
            sha256,
            unsaved,
        })
    }

    /// Files after the head are those of changes that the store has lost. They stay.
    fn last_number(&self, head: Option<&Head>) -> u64 {
        match head {
            Some(head) if !self.path(head.number + 1).exists() => head.number,
            _ => {
                let on_disk = self.numbers().ok().and_then(|mut numbers| numbers.pop());
                on_disk.max(head.map(|head| head.number)).unwrap_or(0)
            }
        }
    }

    /// Chains in a backup's changes. Gives the number and the digest of the last file.
    fn import(
        &self,
        lines: &[Line],
        (mut number, mut previous): (u64, Option<Digest>),
    ) -> io::Result<(u64, Option<Digest>)> {
        for change in lines.chunk_by(|_, next| matches!(next, Line::Step(_))) {
            let [Line::Change { entry, verified }, steps @ ..] = change else {
                continue;
            };
            let mut header = Header::new(
                previous,
                Entry {
                    restored: true,
                    ..entry.clone()
                },
            );
            header.is_doubtful = !verified;
            let steps = steps.iter().filter_map(|line| match line {
                Line::Step(step) => Some(step.as_ref()),
                Line::Change { .. } => None,
            });
            let (sha256, _) = write_file(&self.pending(), header, steps)?;
            (number, previous) = (number + 1, Some(sha256));
            fs::rename(self.pending(), self.path(number))?;
        }
        if !lines.is_empty() {
            rustix::fs::syncfs(File::open(&self.directory)?)?;
        }
        Ok((number, previous))
    }
}

fn write_file<'a>(
    path: &Path,
    header: Header,
    steps: impl Iterator<Item = Step<&'a Item>>,
) -> io::Result<(Digest, File)> {
    let mut options = File::options();
    let file = options
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)?;
    let mut out = BufWriter::with_capacity(1 << 16, file);
    let sha256 = file::write(&mut out, header, steps)?;
    Ok((sha256, out.into_inner()?))
}
