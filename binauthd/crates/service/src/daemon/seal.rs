//! The daemon's half of the seal: while it holds, only a signature changes the policy or the
//! configuration. Its state is in the store, so no file that root edits can lift it.

use anyhow::{Context, ensure};
use binauth_common::profile::Features;
use binauth_host::{boot, clock::boot_time, config};
use binauth_kernel::SealMark;
use binauth_policy::{Edit, Item, Policy, State, config::Config, paths};
use binauth_trust::authority;
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use tracing::{error, warn};

use super::core::Core;
use crate::{
    control::protocol::{Declined, Options, Summary},
    store::Store,
};

const DOCUMENT: &str = "seal";

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Seal {
    /// The configuration, as TOML.
    config: String,
    /// The boot time until which a signature has lifted the seal.
    #[serde(default)]
    lifted_until: u64,
}

/// What the holder of the key must sign to lift the seal. It serves once.
pub(super) struct Challenge {
    text: String,
    seconds: u32,
}

impl Seal {
    pub(super) fn stored(policy: &Policy) -> Option<Self> {
        policy.settings().find_map(|item| match item {
            Item::Document { name, content } if name == DOCUMENT => {
                serde_json::from_str(content).ok()
            }
            _ => None,
        })
    }

    pub(super) fn is_lifted(&self) -> bool {
        boot_time() < self.lifted_until
    }

    /// For a daemon that starts: the configuration that the seal holds it to, a warning if that is
    /// not the one on disk, and the time until which the seal is lifted. No lifting outlasts a boot.
    pub(super) fn resume(&self) -> anyhow::Result<(Config, Option<String>, u64)> {
        let config =
            Config::from_text(&self.config).context("cannot use the sealed configuration")?;
        let is_on_disk =
            config::load(paths::CONFIG_DIR.as_ref()).is_ok_and(|on_disk| on_disk == config);
        let warning = "the configuration on disk is not the sealed one, and is not in force";
        Ok((
            config,
            (!is_on_disk).then(|| warning.into()),
            if super::startup::is_restart() {
                self.lifted_until
            } else {
                0
            },
        ))
    }
}

/// Fails if sealed hooks are attached that came from another store, or from a later state of it.
pub(super) fn require_own_store(store: &Store, policy: &Policy) -> anyhow::Result<()> {
    let is_own =
        |mark: &SealMark| mark.store == store.fingerprint() && mark.serial <= policy.serial;
    let marks = SealMark::all();
    ensure!(
        marks.is_empty() || marks.iter().any(is_own),
        "this host is sealed, and this is not the store that it was sealed with"
    );
    Ok(())
}

pub(super) fn require_genuine_switch() -> anyhow::Result<()> {
    ensure!(
        boot::command_line_is_genuine(),
        "this host is sealed, and /proc/cmdline is not the kernel's"
    );
    Ok(())
}

/// A seal with no key to lift it would leave only the boot switch.
pub(super) fn require_signer(config: &Config, policy: &Policy) -> Result<(), Declined> {
    let own_path = std::env::current_exe().unwrap_or_default();
    let lack = if !is_binding(config) {
        return Ok(());
    } else if !authority::has_signer(policy) {
        "a key that can unseal: run `binauth trust add --for bundles CERT` first"
    } else if !own_path.to_string_lossy().starts_with(paths::DAEMON) {
        "binauthd to be installed as /usr/sbin/binauthd"
    } else {
        return Ok(());
    };
    Err(Declined(format!("`sealed = true` needs {lack}")))
}

fn is_binding(config: &Config) -> bool {
    let features = config.profiles.features;
    features.has_any(Features::SEAL) && !features.has_any(Features::AUDIT_SEAL)
}

impl Core {
    fn has_seal(&self) -> bool {
        is_binding(&self.config) && !self.storage.is_fallback()
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.has_seal() && self.enforces() && boot_time() >= self.seal_lifted_until
    }

    pub(super) fn require_unsealed(&self) -> Result<(), Declined> {
        if !self.is_sealed() {
            return Ok(());
        }
        Err(Declined(
            "this host is sealed, so nothing was changed. Apply a signed bundle, or see `binauth unseal --help`".into(),
        ))
    }

    /// Whether the policy allows already what these edits would add, as when a signed bundle has
    /// prepared a package upgrade.
    pub(super) fn has_approved(&self, edits: &[Edit]) -> bool {
        edits.iter().all(|edit| {
            let Edit::Add(new) = edit else { return false };
            self.policy.records_at(&new.path).any(|old| {
                old.sha256 == new.sha256
                    && old.state != State::Retired
                    && (old.any_location || !new.any_location)
            })
        })
    }

    /// Brings the store, the pins and the hooks in line with the configuration and the clock.
    pub(super) fn keep_seal(&mut self) {
        if self.seal_lifted_until <= boot_time() {
            self.seal_lifted_until = 0;
        }
        if let Some(hooks) = &self.hooks {
            hooks.seal_from(self.seal_lifted_until);
        }
        if let Err(fault) = self.store_seal() {
            error!("cannot record the seal: {fault:#}");
        }
    }

    fn store_seal(&mut self) -> anyhow::Result<()> {
        if self.storage.is_fallback() {
            return Ok(());
        }
        let wanted = is_binding(&self.config).then(|| Seal {
            config: self.config.text.clone(),
            lifted_until: self.seal_lifted_until,
        });
        // In audit mode the document goes too, so that it never holds what the hooks do not.
        let wanted = wanted.filter(|_| self.policy.mode().ever_enforces());
        if wanted != Seal::stored(&self.policy) {
            let content = wanted.as_ref().map(serde_json::to_string).transpose()?;
            let delta = self.policy.plan([Edit::SetDocument {
                name: DOCUMENT.into(),
                content,
            }])?;
            self.storage.commit(&mut self.policy, &delta)?;
        }
        let store = self.storage.store()?;
        let mark =
            (wanted.is_some() && self.hooks.is_some() && self.enforces()).then(|| SealMark {
                store: store.fingerprint(),
                serial: self.policy.serial,
            });
        Ok(SealMark::set(mark)?)
    }

    pub(super) fn challenge(&mut self, seconds: u32) -> anyhow::Result<String> {
        if !self.has_seal() {
            return Err(Declined("this host is not sealed".into()).into());
        }
        let mut nonce = [0; 32];
        SystemRandom::new()
            .fill(&mut nonce)
            .ok()
            .context("no random numbers")?;
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .escape_debug()
            .to_string();
        let text = format!(
            "Lift binauth's seal on {host} for {seconds} seconds.\n{}\n",
            hex::encode(nonce)
        );
        self.challenge = Some(Challenge {
            text: text.clone(),
            seconds,
        });
        Ok(text)
    }

    pub(super) fn unseal(&mut self, signature: &[u8], options: Options) -> anyhow::Result<Summary> {
        let decline = |cause: &dyn std::fmt::Display| Declined(format!("the seal stays: {cause}"));
        let Challenge { text, seconds } = (self.challenge.as_ref()).ok_or_else(|| {
            decline(&"no request is open; make one with `binauth unseal --for TIME`")
        })?;
        authority::verify(&self.policy, text.as_bytes(), signature)
            .map_err(|fault| decline(&format_args!("{fault:#}")))?;
        if !options.dry_run {
            warn!("a signature has lifted the seal for {seconds} seconds");
            self.seal_lifted_until = boot_time() + u64::from(*seconds) * 1_000_000_000;
            self.challenge = None;
            self.keep_seal();
        }
        Ok(self.summary(true, options))
    }

    pub(super) fn reseal(&mut self, options: Options) -> anyhow::Result<Summary> {
        if !self.has_seal() {
            return Err(Declined(
                "set `sealed = true` under [profile.host] and reload to seal this host".into(),
            )
            .into());
        }
        let is_lifted = self.seal_lifted_until > boot_time();
        if !options.dry_run {
            self.seal_lifted_until = 0;
            self.keep_seal();
        }
        Ok(self.summary(is_lifted, options))
    }
}
