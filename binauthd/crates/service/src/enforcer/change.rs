//! Everything that can be asked of the policy, the configuration or the seal.

use std::collections::BTreeSet;

use binauth_policy::{Edit, Item, Mode, config::Config};
use binauth_trust::bundle::{Envelope, Host};

use crate::{
    control::protocol::Options,
    history::{Act, Actor, Line},
};

pub(crate) struct Change {
    pub(crate) action: Action,
    pub(crate) options: Options,
    pub(crate) actor: Actor,
    /// Refuses the change if the policy is at another serial.
    pub(crate) base_serial: Option<u64>,
}

pub(crate) enum Action {
    Edit(Vec<Edit>),
    /// Enrols or withdraws images as `[[signed_images]]` says, which the seal covers.
    SignedImages(Vec<Edit>),
    /// Replaces the whole policy with a backup's, and adds its history.
    Restore(BTreeSet<Item>, Vec<Line>),
    SetMode {
        mode: Mode,
        seconds: Option<u32>,
    },
    /// Of the change with this serial, or of the last that a person made.
    Undo(Option<u64>),
    ApplyBundle {
        envelope: Envelope,
        /// The envelope's, as this host stores them.
        items: BTreeSet<Item>,
        host: Host,
    },
    RemoveBundle,
    /// Takes the configuration as it was read from its files.
    Reload(Box<Config>),
    /// Lifts the seal, given a signature over the open challenge.
    Unseal(Vec<u8>),
    Seal,
    /// Only leaves an entry in the history: the daemon has started with other files than these.
    NoteSettings(Box<Config>),
    /// Likewise, for a new host key.
    NoteRekey,
    /// Stores what time has done: a mode, a record or a lifting of the seal has ended. After a boot,
    /// it also drops the retired records, which only served processes that outlived an upgrade.
    Housekeeping {
        is_boot: bool,
    },
}

impl Action {
    pub(super) fn act(&self) -> Act {
        match self {
            Self::Edit(_) | Self::SignedImages(_) => Act::Edit,
            Self::Restore(..) => Act::Restore,
            Self::SetMode { .. } => Act::Mode,
            Self::Undo(_) => Act::Undo,
            Self::ApplyBundle { .. } => Act::Bundle,
            Self::RemoveBundle => Act::RemoveBundle,
            Self::Reload(_) | Self::NoteSettings(_) => Act::Reload,
            Self::Unseal(_) => Act::Unseal,
            Self::Seal => Act::Seal,
            Self::NoteRekey => Act::Rekey,
            Self::Housekeeping { .. } => Act::Housekeeping,
        }
    }
}

impl Change {
    pub(crate) fn new(action: Action, options: Options, actor: Actor) -> Self {
        Self {
            action,
            options,
            actor,
            base_serial: None,
        }
    }
}
