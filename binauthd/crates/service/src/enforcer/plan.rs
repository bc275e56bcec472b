//! Works out what a change does, or why it is refused. No I/O: a dry run ends here.

use binauth_policy::{
    Delta, Edit, Item, Mode, ModeSetting, Policy, Preview, Record, State as RecordState,
    config::Config,
};
use binauth_trust::{TrustStore, bundle};
use jiff::SignedDuration;

use super::{
    Action, Change, Now, Refusal, State,
    lockout::{Essentials, require_way_out},
    seal::{self, Challenge, Seal},
    temporary::Temporary,
};
use crate::{
    history::{self, Account, Act, Entry},
    store::Urgency,
};

/// What a plan depends on besides the state and the policy.
pub(super) struct Facts<'a> {
    pub(super) now: Now,
    /// Slow, and so called only for a change that could lock the administrator out.
    pub(super) essentials: &'a dyn Fn() -> Essentials,
    /// What an undo takes back, and its serial.
    pub(super) undone: Option<(u64, Delta)>,
}

pub(super) struct Plan {
    /// What was asked for, and what that does to the stored seal.
    pub(super) delta: Delta,
    pub(super) next: State,
    /// Whether what was asked for alters anything.
    pub(super) is_change: bool,
    /// Absent if there is nothing to store.
    pub(super) account: Option<Account>,
    pub(super) urgency: Urgency,
}

pub(super) fn plan(
    state: &State,
    policy: &Policy,
    facts: Facts<'_>,
    mut change: Change,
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
        undone,
    } = facts;
    let (act, options) = (change.action.act(), change.options);
    let (undoes, undone) = undone.unzip();
    let (restored, earlier_config) = match &mut change.action {
        Action::Restore(_, history) => (std::mem::take(history), state.config.clone()),
        Action::NoteSettings(earlier) => (Vec::new(), earlier.clone().into()),
        _ => (Vec::new(), state.config.clone()),
    };
    let mut planner = Planner {
        state,
        policy,
        now,
        next: state.clone(),
    };
    if !restored.is_empty() {
        planner.require_unsealed()?;
    }
    let mut delta = planner.action(change.action, undone)?;
    let mut next = planner.next;
    if let Some(cause) = &state.storage.fallback
        && (delta.changes_content() || !restored.is_empty())
    {
        return Err(Refusal::Fallback(cause.clone()).into());
    }

    let after = policy.preview(&delta);
    if let Some(setting) = delta.new_mode() {
        next.set_mode(setting, now);
    }
    if delta
        .added
        .iter()
        .chain(&delta.removed)
        .filter_map(Item::any_record)
        .any(Record::is_temporary)
    {
        next.temporary = Temporary::of(after, &state.temporary, now);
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
    if !options.force && act != Act::Housekeeping {
        check_lock_out(state, &next, after, now, essentials)?;
    }

    let settings = next.config.differences_from(&earlier_config);
    let moves_seal = matches!(act, Act::Unseal | Act::Seal)
        && next.seal_lifted_until.max(now.boot) != state.seal_lifted_until.max(now.boot);
    let is_change = !delta.is_empty()
        || next.config != earlier_config
        || moves_seal
        || !restored.is_empty()
        || act == Act::Rekey;
    let needs_comment = state.config.history.require_comment && options.by.is_personal();
    if is_change && needs_comment && options.comment.is_none() && !options.dry_run {
        return Err(Refusal::NeedsComment.into());
    }
    let is_live = |record: &Record| record.state != RecordState::Retired;
    let allows_more =
        delta.added.iter().filter_map(Item::any_record).any(is_live) || !restored.is_empty();
    let is_housekeeping = act == Act::Housekeeping;
    let urgency = match act {
        // An exception must end on time, and the rest of housekeeping can wait.
        _ if is_housekeeping && next.temporary == state.temporary => Urgency::Ordinary,
        _ if allows_more || next.config != state.config && next.has_seal() => Urgency::Ordinary,
        _ => Urgency::Urgent,
    };
    if next.seal_lifted_until <= now.boot {
        next.seal_lifted_until = 0;
    }
    delta.append(store_seal(&next, policy)?);
    let account = (is_change || !delta.is_empty()).then(|| Account {
        entry: Entry {
            by: options.by,
            comment: options.comment,
            settings,
            undoes,
            forced: options.force,
            ..Entry::new(policy.serial + 1, now.wall, act, change.actor, &delta)
        },
        restored,
    });
    Ok(Plan {
        delta,
        next,
        is_change,
        account,
        urgency,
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
    fn action(&mut self, action: Action, undone: Option<Delta>) -> anyhow::Result<Delta> {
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
            Action::SignedImages(edits) => Ok(policy.plan(edits)?),
            Action::Restore(items, _) => self.by_root(policy.plan_restore(items)?),
            Action::Undo(_) => self.by_root(policy.plan_undo(undone.unwrap_or_default())),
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
            Action::NoteSettings(_) => Ok(Delta::default()),
            Action::NoteRekey => Ok(self.require_unsealed().map(|()| Delta::default())?),
            Action::Housekeeping { is_boot } => self.housekeeping(is_boot),
        }
    }

    /// A change on root's word alone must respect the seal, and leave the bundle's part alone.
    fn by_root(&self, mut delta: Delta) -> anyhow::Result<Delta> {
        // A backup has another host's or another time's.
        delta.retain(|item| !seal::DOCUMENT.is(item) && !history::HEAD.is(item));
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
        if let Some(time) = self.state.temporary.ended_by(self.now) {
            let has_ended = |item: &&Item| {
                item.any_record()
                    .and_then(|record| record.scope().until)
                    .is_some_and(|until| until <= time)
            };
            delta
                .removed
                .extend(self.policy.items.iter().filter(has_ended).cloned());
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
                && !old.is_temporary()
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
