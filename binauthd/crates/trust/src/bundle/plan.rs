//! What taking a bundle changes in a policy, and what local changes must leave alone.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use binauth_policy::{
    Delta, Edit, Item, Mode, ModeSetting, Origin, Policy, Record, Scope, State,
    software::{distribution::Distribution, package},
};

use super::{
    Applied, Bundle, Envelope, Host, Refusal, SOURCE,
    applied::{self, APPLIED, BANS, LOCAL_BANS},
};
use crate::TrustStore;

/// Checks all that can be checked without reading the records, and returns what the host would
/// remember. The bundle that the host has is admitted again, which mends local changes.
pub fn admit(policy: &Policy, envelope: &Envelope, host: &Host) -> anyhow::Result<Applied> {
    let signer = envelope.verify(&TrustStore::of(policy)?, host.now)?;
    let (manifest, sha256) = (envelope.manifest()?, envelope.sha256());
    let serial = manifest.serial;
    let current = Applied::of(policy)?;
    match current
        .as_ref()
        .map(|old| (old.manifest.serial, old.sha256))
    {
        Some((current, _)) if serial < current => Err(Refusal::Older { serial, current }),
        Some((current, digest)) if serial == current && digest != sha256 => {
            Err(Refusal::SerialReused(serial))
        }
        _ => manifest.check_target(host),
    }?;
    Ok(current
        .filter(|old| old.sha256 == sha256)
        .unwrap_or(Applied {
            manifest,
            sha256,
            signer: signer.name(),
            fingerprint: signer.fingerprint(),
            time: host.now,
            records: 0,
        }))
}

impl Bundle {
    /// The items as this host stores them: marked as a bundle's, with its distribution as the
    /// packages' vendor, and with the links among directories resolved, such as a merged `/bin`.
    pub fn into_local_items(
        self,
        host: &Distribution,
        mut resolve: impl FnMut(&Path) -> PathBuf,
    ) -> BTreeSet<Item> {
        let mut origins = HashMap::new();
        let mut adopt = |mut record: Record| {
            let local = origins
                .entry(record.origin)
                .or_insert_with_key(|origin: &Arc<Origin>| {
                    let mut origin = Origin::clone(origin);
                    origin.source = SOURCE.into();
                    package::localise(&mut origin, host);
                    Arc::new(origin)
                });
            record.origin = local.clone();
            record.state = State::Current;
            record.scope.take_if(|scope| **scope == *Scope::OPEN);
            record
        };
        let items = self.items.into_iter().map(|item| match item {
            Item::Record(record) => Item::Record(adopt(Record {
                path: resolve(record.path.as_path()).into(),
                ..record
            })),
            Item::ImageFile(record) => Item::ImageFile(adopt(record)),
            other => other,
        });
        items.collect()
    }
}

/// The change from the policy's bundle to an admitted one.
pub fn replace(policy: &Policy, mut new: Applied, items: &BTreeSet<Item>) -> anyhow::Result<Delta> {
    new.records = items.iter().filter_map(Item::any_record).count();
    let mut edits = vec![APPLIED.write(Some(&new))?];
    if !new.manifest.signers.is_empty() {
        let old = TrustStore::of(policy)?;
        let mut store = old.clone();
        store.set_bundle_signers(&new.manifest.signers);
        edits.extend(store.edits_since(&old)?);
    }
    let mut delta = exchange(policy, items, edits)?;
    // A pause that will end in the bundle's mode runs its course.
    let now = policy.mode();
    let is_reached = |mode| mode == now.final_mode() && (mode == Mode::Enforce || mode == now.mode);
    if let Some(mode) = new.manifest.mode.filter(|&mode| !is_reached(mode)) {
        delta.append(policy.plan_mode(ModeSetting::lasting(mode)));
    }
    Ok(delta)
}

/// The change to no bundle. The mode and the signers stay.
pub fn remove(policy: &Policy) -> anyhow::Result<Delta> {
    let forget = APPLIED.write(None)?;
    exchange(policy, &BTreeSet::new(), vec![forget])
}

fn exchange(
    policy: &Policy,
    items: &BTreeSet<Item>,
    mut edits: Vec<Edit>,
) -> anyhow::Result<Delta> {
    let old_bans = applied::digests(policy, BANS)?;
    let mut local = applied::digests(policy, LOCAL_BANS)?;
    let bans: BTreeSet<_> = items
        .iter()
        .filter_map(|item| match item {
            Item::Ban(digest) => Some(*digest),
            _ => None,
        })
        .collect();
    let lifted = old_bans
        .difference(&bans)
        .filter(|digest| !local.contains(digest));
    edits.extend(lifted.copied().map(Edit::Unban));
    local.extend(
        bans.difference(&old_bans)
            .filter(|&&digest| policy.is_banned(digest)),
    );
    local.retain(|digest| bans.contains(digest));
    edits.push(applied::write_digests(BANS, &bans)?);
    edits.push(applied::write_digests(LOCAL_BANS, &local)?);

    let mut delta = policy.plan(edits)?;
    let dropped = applied::records(policy)
        .map(|(item, _)| item)
        .filter(|item| !items.contains(item));
    delta.removed.extend(dropped.cloned());
    for item in items.difference(&policy.items) {
        // Resolving links may have made a path too long.
        item.record().map_or(Ok(()), Record::validate)?;
        delta.added.insert(item.clone());
    }
    Ok(delta)
}

/// A local change as it is made beside a bundle: enrolling a file keeps the bundle's records of its
/// path, and a ban that both have is noted as the administrator's too.
pub fn local_edits(policy: &Policy, edits: Vec<Edit>) -> anyhow::Result<Vec<Edit>> {
    if Applied::of(policy)?.is_none() {
        return Ok(edits);
    }
    let bans = applied::digests(policy, BANS)?;
    let mut local = applied::digests(policy, LOCAL_BANS)?;
    let mut kept = Vec::new();
    for edit in &edits {
        match edit {
            Edit::Ban(digest) if bans.contains(digest) => drop(local.insert(*digest)),
            Edit::Replace(record) => kept.extend(
                policy
                    .records_at(&record.path)
                    .filter(|old| old.origin.source == SOURCE)
                    .map(|old| {
                        Edit::Add(Record {
                            // Stated outright, or the record would inherit the scope of a local
                            // one.
                            scope: Some(old.scope().clone().into()),
                            ..old.clone()
                        })
                    }),
            ),
            _ => {}
        }
    }
    kept.push(applied::write_digests(LOCAL_BANS, &local)?);
    Ok(edits.into_iter().chain(kept).collect())
}

/// Refuses a local change that would lift one of the bundle's bans, or go back to an earlier
/// bundle, as `undo` and `restore` could.
pub fn check_local(policy: &Policy, delta: &Delta) -> anyhow::Result<()> {
    let Some(current) = Applied::of(policy)? else {
        return Ok(());
    };
    let bans = applied::digests(policy, BANS)?;
    let held = delta.removed.iter().find_map(|item| match item {
        Item::Ban(digest) if bans.contains(digest) => Some(format!("the ban on {digest}")),
        _ if APPLIED.is(item) || BANS.is(item) => Some("what this would take back".into()),
        _ => None,
    });
    let serial = current.manifest.serial;
    held.map_or(Ok(()), |what| Err(Refusal::Held { what, serial }.into()))
}

#[cfg(test)]
mod tests {
    use binauth_policy::{software::package::SOURCE_PACKAGE, testing::record};

    use super::*;

    #[test]
    fn a_package_takes_the_vendor_of_the_host_that_applies_it() {
        let local_id = |attributes: &[&str]| {
            let mut origin = Origin::new("pkg:rpm/builder/a@1-1?arch=noarch", "rpm");
            origin
                .attributes
                .extend(attributes.iter().map(|&name| (name.into(), "a".into())));
            let (manifest, items) = Default::default();
            let mut made = Bundle { manifest, items };
            made.items.insert(Item::Record(Record {
                origin: origin.into(),
                ..record("/a", "")
            }));
            let items = made.into_local_items(&Distribution::parse("ID=fedora"), Path::to_owned);
            items.first().unwrap().record().unwrap().origin.id.clone()
        };
        assert_eq!(
            local_id(&[SOURCE_PACKAGE]),
            "pkg:rpm/fedora/a@1-1?arch=noarch"
        );
        // An ID that the administrator gave stays as it is.
        assert_eq!(local_id(&[]), "pkg:rpm/builder/a@1-1?arch=noarch");
    }
}
