//! Chooses between the store's two copies, and rebuilds the bad one from the good.

use std::io;

use binauth_policy::Policy;

use super::{
    StorePaths,
    error::{Fault, StoreError},
    index::Index,
    key::Key,
    snapshot::{Snapshot, Tail},
};

/// Each copy, or what is wrong with it. One at least is good.
pub(super) struct Copies {
    snapshot: Result<Snapshot, Fault>,
    index: Result<Index, Fault>,
}

impl Copies {
    /// Fails with both copies as it found them.
    pub(super) fn read(paths: &StorePaths, key: &Key) -> Result<(Self, Policy), StoreError> {
        let snapshot = Snapshot::read(&paths.snapshot(), key);
        let in_place = || Index::open(&paths.index(), key);
        let elsewhere = || Index::open_duplicate(&paths.index(), &paths.scratch, key);
        // sled writes as it opens. That needs a writable disk, and could spoil the only good copy.
        let beside = |policy: &Policy| {
            let mut index = Index::open_unverified(&paths.index())?;
            // With the same serial it decides nothing, and the store verifies it later.
            if index.serial != policy.serial {
                index.verify(key)?;
            }
            Ok(index)
        };
        let index = match &snapshot {
            Ok((_, policy, Tail::Clean | Tail::Torn)) => match beside(policy) {
                Err(Fault::Io(error)) => elsewhere().unwrap_or(Err(Fault::Io(error))),
                opened => opened,
            },
            _ => elsewhere().unwrap_or_else(|_| in_place()),
        };
        let (snapshot, index, policy) = match choose_latest(snapshot, index) {
            (Ok((snapshot, policy)), index) => (Ok(snapshot), index, policy),
            (Err(snapshot), index) => match index.and_then(|index| Ok((index.policy()?, index))) {
                Ok((policy, index)) => (Err(snapshot), Ok(index), policy),
                Err(index) => return Err(StoreError::Unusable { snapshot, index }),
            },
        };
        Ok((Self { snapshot, index }, policy))
    }

    /// Gives both copies ready for changes, or why they are not, and what was found wrong.
    pub(super) fn mend(
        self,
        paths: &StorePaths,
        key: &Key,
        policy: &Policy,
    ) -> (io::Result<Snapshot>, io::Result<Index>, Option<String>) {
        let mut repair = None;
        let snapshot = match self.snapshot {
            Ok(snapshot) => snapshot.cut_tail().map(|_| snapshot),
            Err(fault) => {
                repair = Some(format!(
                    "the store's snapshot {fault}; recovered from the sled copy"
                ));
                Snapshot::write(&paths.snapshot(), key, policy)
            }
        };
        let index = match (self.index, &snapshot) {
            (Ok(index), _) if !index.is_duplicate() => Ok(index),
            // It may be the only good copy, so it is not touched.
            (Ok(_), Err(error)) => Err(error.kind().into()),
            (Ok(_), Ok(_)) => Index::open(&paths.index(), key).map_err(|fault| match fault {
                Fault::Io(error) => error,
                fault => io::Error::other(fault),
            }),
            (Err(fault), _) => {
                repair = Some(index_repaired(&fault));
                Index::write(&paths.index(), key, policy)
            }
        };
        (snapshot, index, repair)
    }
}

pub(super) fn index_repaired(fault: &Fault) -> String {
    format!("the store's sled copy {fault}; recovered from the snapshot")
}

/// Marks as faulty whichever copy is not known to hold the latest policy.
fn choose_latest(
    snapshot: Result<(Snapshot, Policy, Tail), Fault>,
    index: Result<Index, Fault>,
) -> (Result<(Snapshot, Policy), Fault>, Result<Index, Fault>) {
    let (snapshot, policy, tail) = match snapshot {
        Ok(read) => read,
        Err(fault) => return (Err(fault), index),
    };
    match index {
        Ok(index) if index.serial < policy.serial => choose_latest(
            Ok((snapshot, policy, tail)),
            Err(Fault::Behind(index.serial)),
        ),
        // The damage may hide a revocation, so the frames before it prove nothing alone.
        index if tail == Tail::Damaged => (Err(Fault::Altered), index),
        Ok(index) if index.serial > policy.serial => (Err(Fault::Behind(policy.serial)), Ok(index)),
        index => (Ok((snapshot, policy)), index),
    }
}
