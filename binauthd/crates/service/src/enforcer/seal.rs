//! The seal as the store holds it. While a host is sealed, only a signature changes its policy or
//! its configuration. No file that root can edit has a say in that.

use anyhow::{Context, ensure};
use binauth_common::profile::Features;
use binauth_kernel::SealMark;
use binauth_policy::{Document, Policy, config::Config};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};

use super::Environment;
use crate::store::Store;

pub(super) const DOCUMENT: Document<Seal> = Document::named("seal");

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Seal {
    /// The sealed configuration, as TOML.
    pub(crate) config: String,
    /// The boot time until which a signature has lifted the seal, or 0.
    #[serde(default)]
    lifted_until: u64,
    /// The boot that this time belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    boot_id: Option<String>,
}

impl Seal {
    pub(super) fn new(config: &Config, lifted_until: u64, environment: &Environment) -> Self {
        Self {
            config: config.text.clone(),
            lifted_until,
            boot_id: (lifted_until != 0).then(|| environment.boot_id.clone()),
        }
    }

    /// The stored seal, unless the boot switch sets it aside. Only that gets past one that cannot
    /// be read.
    pub(crate) fn in_force(
        policy: &Policy,
        environment: &Environment,
    ) -> anyhow::Result<Option<Self>> {
        match (DOCUMENT.read(policy), environment.switch) {
            (Ok(None), _) => Ok(None),
            (stored, None) => stored.context(
                "this host is sealed, perhaps by a later binauth; install that, or boot with binauth=audit",
            ),
            (_, Some(_)) => {
                ensure!(
                    environment.is_command_line_genuine,
                    "this host is sealed, and /proc/cmdline is not the kernel's"
                );
                Ok(None)
            }
        }
    }

    /// The boot time until which the seal is lifted, or 0. No lifting outlasts its boot.
    pub(crate) fn lifted_until(&self, environment: &Environment) -> u64 {
        let is_of_this_boot = match &self.boot_id {
            Some(id) => *id == environment.boot_id,
            // Stores of version 1 may lack it. The first daemon of a boot ends their lifting.
            None => environment.is_restart,
        };
        if is_of_this_boot {
            self.lifted_until
        } else {
            0
        }
    }
}

/// Whether the configuration asks for a seal, and not only for a trial of one.
pub(super) fn is_configured(config: &Config) -> bool {
    let features = config.profiles.features;
    features.has_any(Features::SEAL) && !features.has_any(Features::AUDIT_SEAL)
}

/// Fails if sealed hooks are attached that came from another store, or from a later state of it.
pub(crate) fn require_own_store(store: &Store, policy: &Policy) -> anyhow::Result<()> {
    let is_own =
        |mark: &SealMark| mark.store == store.fingerprint() && mark.serial <= policy.serial;
    let marks = SealMark::all();
    ensure!(
        marks.is_empty() || marks.iter().any(is_own),
        "this host is sealed, and this is not the store that it was sealed with"
    );
    Ok(())
}

/// What the holder of the key must sign to lift the seal. It serves once.
#[derive(Clone)]
pub(super) struct Challenge {
    pub(super) text: String,
    pub(super) seconds: u32,
}

impl Challenge {
    pub(super) fn new(seconds: u32) -> anyhow::Result<Self> {
        let mut nonce = [0; 32];
        SystemRandom::new()
            .fill(&mut nonce)
            .ok()
            .context("no random numbers")?;
        let system = rustix::system::uname();
        let text = format!(
            "Lift binauth's seal on {} for {seconds} seconds.\n{}\n",
            system.nodename().to_string_lossy().escape_debug(),
            hex::encode(nonce)
        );
        Ok(Self { text, seconds })
    }
}
