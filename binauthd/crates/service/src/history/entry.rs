//! What the history says of one change.

use std::fmt;

use binauth_host::{audit, processes};
use binauth_policy::{Delta, Item, Mode, paths, text::Escaped};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_COMMAND_CHARACTERS: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Initiator {
    /// Whoever ran a command, or their script
    #[default]
    Person,
    PackageManager,
    /// binauth install
    Installer,
    /// A unit whose profile has installs = true
    Updater,
    /// binauth-watch.service
    Watcher,
    /// The rules in [[signed_images]]
    ImageSignature,
    /// The polling for bundles
    Bundle,
    /// The end of a temporary mode, record or unsealing
    Timer,
    /// binauthd, as it starts or on SIGHUP
    Daemon,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Act {
    Init,
    Edit,
    Restore,
    Mode,
    Undo,
    Bundle,
    RemoveBundle,
    Reload,
    Unseal,
    Seal,
    Rekey,
    AcceptStore,
    Detach,
    Housekeeping,
}

impl Initiator {
    /// Whether someone asked for this very change.
    pub(crate) fn is_personal(self) -> bool {
        matches!(self, Self::Person | Self::Installer)
    }
}

impl fmt::Display for Initiator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for Act {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// The process that asked for a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Actor {
    pub uid: u32,
    /// The user who logged in, if anyone did.
    pub auid: Option<u32>,
    pub session: Option<u32>,
    pub command: String,
}

impl Actor {
    pub(crate) fn daemon() -> Self {
        Self {
            uid: 0,
            auid: None,
            session: None,
            command: "binauthd".into(),
        }
    }

    pub(crate) fn of_process(pid: i32, uid: u32, by: Initiator) -> Self {
        let (auid, session) = processes::login(pid);
        // The hook's own command line says nothing of what was installed.
        let invoker = (by == Initiator::PackageManager).then(|| processes::invoker(pid));
        let command = processes::command_line(invoker.flatten().unwrap_or(pid));
        Self {
            uid,
            auid,
            session,
            command: command.chars().take(MAX_COMMAND_CHARACTERS).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The policy's, once it has the change.
    pub serial: u64,
    pub time: Timestamp,
    pub action: Act,
    pub by: Initiator,
    #[serde(flatten)]
    pub actor: Actor,
    pub comment: Option<String>,
    /// Records and bans.
    pub added: usize,
    pub removed: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// When that mode reverts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The keys of the configuration that changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forced: bool,
    /// It came with a backup, and its serial is that of the policy which was backed up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restored: bool,
}

impl Entry {
    /// A person's change, with no comment.
    pub(crate) fn new(
        serial: u64,
        time: Timestamp,
        action: Act,
        actor: Actor,
        delta: &Delta,
    ) -> Self {
        let is_counted =
            |item: &&Item| matches!(item, Item::Record(_) | Item::ImageFile(_) | Item::Ban(_));
        let setting = delta.new_mode();
        Self {
            serial,
            time,
            action,
            by: Initiator::Person,
            actor,
            comment: None,
            added: delta.added.iter().filter(is_counted).count(),
            removed: delta.removed.iter().filter(is_counted).count(),
            mode: setting.map(|setting| setting.mode),
            until: setting.and_then(|setting| Some(setting.revert?.at)),
            settings: Vec::new(),
            undoes: None,
            forced: false,
            restored: false,
        }
    }

    pub(crate) fn audit_record(&self) -> audit::Record {
        let mut record = audit::Record::new(audit::Kind::Configuration, "binauth-change")
            .plain("serial", self.serial)
            .plain("action", self.action)
            .plain("by", self.by)
            .plain("added", self.added)
            .plain("removed", self.removed);
        if let Some(mode) = self.mode {
            record = record.plain("new-mode", mode);
        }
        if let Some(session) = self.actor.session {
            record = record.plain("session", session);
        }
        if let Some(comment) = &self.comment {
            record = record.untrusted("data", comment.as_bytes());
        }
        record
            .untrusted("cmd", self.actor.command.as_bytes())
            .finish(paths::DAEMON.as_bytes(), None, true)
    }
}

/// One line, without the time.
impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            serial,
            action,
            added,
            removed,
            actor,
            ..
        } = self;
        write!(
            out,
            "policy serial {serial}: {action}, {added} added, {removed} removed"
        )?;
        if let Some(mode) = self.mode {
            write!(out, ", mode {mode}")?;
        }
        if self.forced {
            write!(out, ", forced")?;
        }
        write!(out, ", by {} uid {}", self.by, actor.uid)?;
        if let Some(auid) = actor.auid {
            write!(out, " auid {auid}")?;
        }
        write!(out, ": {}", actor.command)?;
        match &self.comment {
            Some(comment) => write!(out, " ({})", Escaped(comment.as_bytes())),
            None => Ok(()),
        }
    }
}
