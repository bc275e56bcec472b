//! Everything that can be asked of the policy, the configuration or the seal.

use std::collections::BTreeSet;

use binauth_policy::{Edit, Item, Mode, config::Config};
use binauth_trust::bundle::{Envelope, Host};

use crate::control::protocol::Options;

pub(crate) struct Change {
    pub(crate) action: Action,
    pub(crate) options: Options,
    /// Refuses the change if the policy is at another serial.
    pub(crate) base_serial: Option<u64>,
}

pub(crate) enum Action {
    Edit(Vec<Edit>),
    /// Replaces the whole policy with a backup's.
    Restore(BTreeSet<Item>),
    SetMode {
        mode: Mode,
        seconds: Option<u32>,
    },
    Undo,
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
    /// Stores what time has done: a mode or a lifting of the seal has ended. After a boot, it also
    /// drops the retired records, which only served processes that outlived an upgrade.
    Housekeeping {
        is_boot: bool,
    },
}

impl Change {
    pub(crate) fn new(action: Action, options: Options) -> Self {
        Self {
            action,
            options,
            base_serial: None,
        }
    }
}
