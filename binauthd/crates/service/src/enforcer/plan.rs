//! Works out what a change does, or why it is refused. No I/O: a dry run ends here.

use binauth_policy::{
    Delta, Edit, Item, Mode, ModeSetting, Policy, Preview, State as RecordState, config::Config,
};
use binauth_trust::{TrustStore, bundle};
use jiff::SignedDuration;

use super::{
    Action, Change, Now, Refusal, State,
    lockout::{Essentials, require_way_out},
    seal::{self, Challenge, Seal},
};
use crate::store::Handling;

/// What a plan depends on besides the state and the policy.
pub(super) struct Facts<'a> {
    pub(super) now: Now,
    /// Slow, and so called only for a change that could lock the administrator out.
    pub(super) essentials: &'a dyn Fn() -> Essentials,
    /// What an undo takes back.
    pub(super) last_change: Option<Delta>,
}

pub(super) struct Plan {
    /// What was asked for, and what that does to the stored seal.
    pub(super) delta: Delta,
    pub(super) next: State,
    /// Whether what was asked for alters the policy.
    pub(super) changes_policy: bool,
    pub(super) handling: Handling,
}

pub(super) fn plan(
    state: &State,
    policy: &Policy,
    facts: Facts<'_>,
    change: Change,
) -> anyhow::Result<Plan> {
    if change
        .base_serial
        .is_some_and(|serial| serial != policy.serial)
    {
        return Err(Refusal::Outdated.into());
    }
    let Facts {
        now,
        essentials,
        last_change,
    } = facts;
    let is_housekeeping = matches!(change.action, Action::Housekeeping { .. });
    let mut planner = Planner {
        state,
        policy,
        now,
        next: state.clone(),
    };
    let mut delta = planner.action(change.action, last_change)?;
    let mut next = planner.next;
    if let Some(cause) = &state.storage.fallback
        && delta.changes_content()
    {
        return Err(Refusal::Fallback(cause.clone()).into());
    }

    let after = policy.preview(&delta);
    if let Some(setting) = delta.new_mode() {
        next.set_mode(setting, now);
    }
    // Signers and a bundle's profiles are both documents.
    let is_document = |item: &Item| matches!(item, Item::Document { .. });
    let changes_documents = delta.added.iter().chain(&delta.removed).any(is_document);
    if changes_documents {
        take_bundle_profiles(&mut next, after)?;
    }
    if changes_documents || next.config != state.config {
        require_way_out(&next.config, after, &state.environment)?;
    }
    if !change.options.force && !is_housekeeping {
        check_lock_out(state, &next, after, now, essentials)?;
    }

    let changes_policy = !delta.is_empty();
    let adds_records = delta
        .added
        .iter()
        .filter_map(Item::any_record)
        .any(|record| record.state != RecordState::Retired);
    let handling = Handling {
        is_undoable: delta.changes_content() && !is_housekeeping,
        is_urgent: !is_housekeeping && !adds_records && next.config == state.config,
    };
    if next.seal_lifted_until <= now.boot {
        next.seal_lifted_until = 0;
    }
    delta.append(store_seal(&next, policy)?);
    Ok(Plan {
        delta,
        next,
        changes_policy,
        handling,
    })
}

struct Planner<'a> {
    state: &'a State,
    policy: &'a Policy,
    now: Now,
    next: State,
}

impl Planner<'_> {
    /// Gives what the action does to the policy, and sets in `next` what else it does.
    fn action(&mut self, action: Action, last_change: Option<Delta>) -> anyhow::Result<Delta> {
        let policy = self.policy;
        match action {
            Action::Edit(edits)
                if self.state.is_sealed(self.now) && is_allowed_already(policy, &edits) =>
            {
                Ok(Delta::default())
            }
            Action::Edit(edits) => {
                self.by_root(policy.plan(bundle::plan::local_edits(policy, edits)?)?)
            }
            Action::Restore(items) => self.by_root(policy.plan_restore(items)?),
            Action::Undo => self.by_root(policy.plan_undo(last_change.unwrap_or_default())),
            Action::SetMode { mode, seconds } => {
                let end = |seconds: u32| {
                    self.now
                        .wall
                        .checked_add(SignedDuration::from_secs(seconds.into()))
                };
                let setting = policy.mode().then(mode, seconds.map(end).transpose()?);
                self.by_root(policy.plan_mode(setting))
            }
            // Its signature counts under the seal too.
            Action::ApplyBundle {
                envelope,
                items,
                host,
            } => {
                let admitted = bundle::plan::admit(policy, &envelope, &host)?;
                bundle::plan::replace(policy, admitted, &items)
            }
            Action::RemoveBundle => {
                self.require_unsealed()?;
                bundle::plan::remove(policy)
            }
            Action::Reload(config) => self.reload(&config).map(|()| Delta::default()),
            Action::Unseal(signature) => {
                self.unseal(&signature)?;
                Ok(Delta::default())
            }
            Action::Seal if !self.state.has_seal() => Err(Refusal::NoSealToRestore.into()),
            Action::Seal => {
                self.next.seal_lifted_until = 0;
                Ok(Delta::default())
            }
            Action::Housekeeping { is_boot } => self.housekeeping(is_boot),
        }
    }

    /// A change on root's word alone must respect the seal, and leave the bundle's part alone.
    fn by_root(&self, mut delta: Delta) -> anyhow::Result<Delta> {
        // A backup or an earlier change may hold another seal than the configuration calls for.
        delta.retain(|item| !seal::DOCUMENT.is(item));
        if !delta.is_empty() {
            self.require_unsealed()?;
        }
        bundle::plan::check_local(self.policy, &delta)?;
        Ok(delta)
    }

    fn require_unsealed(&self) -> Result<(), Refusal> {
        if self.state.is_sealed(self.now) {
            Err(Refusal::Sealed)
        } else {
            Ok(())
        }
    }

    fn reload(&mut self, from_files: &Config) -> anyhow::Result<()> {
        let config = from_files.with_bundle(&self.state.config.from_bundle)?;
        if config != *self.state.config {
            self.require_unsealed()?;
            self.next.set_config(config);
        }
        self.next.config_fault = None;
        Ok(())
    }

    fn unseal(&mut self, signature: &[u8]) -> Result<(), Refusal> {
        let Some(Challenge { text, seconds }) = self.next.challenge.take() else {
            let cause = "no request is open; make one with `binauth unseal --for TIME`";
            return Err(Refusal::SealStays(cause.into()));
        };
        TrustStore::of(self.policy)
            .and_then(|signers| {
                signers.verify_for_bundles(text.as_bytes(), signature, self.now.wall)
            })
            .map_err(|fault| Refusal::SealStays(format!("{fault:#}")))?;
        self.next.seal_lifted_until = self.now.boot + u64::from(seconds) * 1_000_000_000;
        Ok(())
    }

    fn housekeeping(&self, is_boot: bool) -> anyhow::Result<Delta> {
        let mut delta = Delta::default();
        if is_boot {
            let retired = self
                .policy
                .records()
                .filter(|record| record.state == RecordState::Retired);
            delta = self.policy.plan(retired.cloned().map(Edit::Remove))?;
        }
        if self.state.has_mode_ended(self.now) {
            delta.append(
                self.policy
                    .plan_mode(ModeSetting::lasting(self.state.mode.final_mode())),
            );
        }
        Ok(delta)
    }
}

/// Whether the policy allows what these edits would add, as when a signed bundle has prepared a
/// package upgrade.
fn is_allowed_already(policy: &Policy, edits: &[Edit]) -> bool {
    edits.iter().all(|edit| {
        let Edit::Add(new) = edit else { return false };
        policy.records_at(&new.path).any(|old| {
            old.sha256 == new.sha256
                && old.state != RecordState::Retired
                && (old.any_location || !new.any_location)
        })
    })
}

fn take_bundle_profiles(next: &mut State, after: Preview<'_>) -> anyhow::Result<()> {
    let text = bundle::profiles(after)?;
    if text != next.config.from_bundle {
        let config = next.config.with_bundle(&text);
        next.set_config(config.map_err(|error| Refusal::BundleProfiles(error.to_string()))?);
    }
    Ok(())
}

fn check_lock_out(
    state: &State,
    next: &State,
    after: Preview<'_>,
    now: Now,
    essentials: &dyn Fn() -> Essentials,
) -> Result<(), Refusal> {
    let (old, new) = (&state.filesystems, &next.filesystems);
    // A pause in enforcement is how an administrator mends things, so it is never declined.
    let starts_enforcing = after
        .delta
        .new_mode()
        .is_some_and(|setting| setting.mode == Mode::Enforce);
    let can_refuse_more = after.delta.can_refuse_more()
        || old.profiles != new.profiles
        || old
            .trusted
            .keys()
            .any(|device| !new.trusted.contains_key(device));
    if starts_enforcing {
        essentials().require(new.view(after))
    } else if can_refuse_more {
        essentials()
            .at_stake(old.view(after.before), new.view(after), state.enforces(now))
            .require(new.view(after))
    } else {
        Ok(())
    }
}

/// The change that has the store hold the seal of `next`. In audit mode there is none, so that the
/// store never holds what the hooks do not.
fn store_seal(next: &State, policy: &Policy) -> anyhow::Result<Delta> {
    let seal = (next.has_seal() && next.mode.ever_enforces())
        .then(|| Seal::new(&next.config, next.seal_lifted_until, &next.environment));
    Ok(policy.plan([seal::DOCUMENT.write(seal.as_ref())?])?)
}
