//! What users have asked to have allowed. A request grants nothing.

use std::{fs, io, path::PathBuf, sync::Mutex};

use anyhow::Context;
use binauth_host::{files, subordinate::SubordinateIds, sync::lock};
use jiff::{SignedDuration, Timestamp};

use crate::control::protocol::{AccessRequest, Declined};

const MAX_PER_USER: usize = 10;
const MAX_OPEN: usize = 2000;
const LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The file is read for each use, which is rare.
pub(super) struct AccessRequests(Mutex<PathBuf>);

impl AccessRequests {
    pub(super) fn new(file: PathBuf) -> Self {
        Self(file.into())
    }

    pub(super) fn open(&self, now: Timestamp) -> anyhow::Result<Vec<AccessRequest>> {
        self.edit(now, |requests| Ok(requests.clone()))
    }

    /// Fails if this user may not ask for this path now.
    pub(super) fn require_room(&self, new: &AccessRequest) -> anyhow::Result<()> {
        self.edit(new.time, |requests| make_room(&mut requests.clone(), new))
    }

    /// Replaces the user's earlier request for the same path.
    pub(super) fn add(&self, new: AccessRequest) -> anyhow::Result<()> {
        self.edit(new.time, |requests| {
            make_room(requests, &new).map(|()| requests.push(new))
        })
    }

    pub(super) fn close(&self, closed: &[AccessRequest], now: Timestamp) -> anyhow::Result<()> {
        self.edit(now, |requests| {
            requests.retain(|request| !closed.contains(request));
            Ok(())
        })
    }

    fn edit<T>(
        &self,
        now: Timestamp,
        edit: impl FnOnce(&mut Vec<AccessRequest>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let file = lock(&self.0);
        let mut earlier: Vec<AccessRequest> = match fs::read(&*file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            json => json.and_then(|json| Ok(serde_json::from_slice(&json)?)),
        }
        .with_context(|| format!("cannot read {}", file.display()))?;
        earlier.retain(|request| now.duration_since(request.time) < LIFETIME);
        let mut requests = earlier.clone();
        let result = edit(&mut requests)?;
        if requests != earlier {
            files::replace(&file, |file| Ok(serde_json::to_writer(file, &requests)?))
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(result)
    }
}

fn make_room(requests: &mut Vec<AccessRequest>, new: &AccessRequest) -> anyhow::Result<()> {
    requests.retain(|old| old.uid != new.uid || old.path != new.path);
    let ids = SubordinateIds::of_host();
    let fault = if requests
        .iter()
        .filter(|old| ids.fold(old.uid) == ids.fold(new.uid))
        .count()
        >= MAX_PER_USER
    {
        format!("you have {MAX_PER_USER} open requests, which is the limit")
    } else if requests.len() >= MAX_OPEN {
        format!("this host has {MAX_OPEN} open requests, which is the limit")
    } else {
        return Ok(());
    };
    Err(Declined(format!(
        "{fault}; wait for the administrator to answer them"
    ))
    .into())
}

#[cfg(test)]
mod tests {
    use binauth_policy::Digest;

    use super::*;

    #[test]
    fn one_user_cannot_crowd_out_another_and_old_requests_lapse() {
        let home = tempfile::tempdir().unwrap();
        let requests = AccessRequests::new(home.path().join("requests"));
        let start = Timestamp::UNIX_EPOCH;
        let request = |uid, number: usize| AccessRequest {
            time: start,
            uid,
            path: format!("/{number}").as_bytes().into(),
            sha256: Digest::of(b""),
            size: 0,
            comment: "two\nlines".into(),
        };
        (0..MAX_PER_USER).for_each(|number| requests.add(request(7, number)).unwrap());
        assert!(requests.add(request(7, 99)).unwrap_err().is::<Declined>());
        requests.add(request(7, 0)).unwrap();
        requests.add(request(8, 99)).unwrap();
        requests.close(&[request(7, 1)], start).unwrap();
        requests.add(request(7, 99)).unwrap();
        assert_eq!(requests.open(start).unwrap().len(), MAX_PER_USER + 1);
        assert_eq!(requests.open(start + LIFETIME).unwrap(), []);
    }
}
