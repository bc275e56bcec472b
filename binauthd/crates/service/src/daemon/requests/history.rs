//! `binauth history`: sends the changes that a query selects.

use std::io::{BufWriter, Write};

use binauth_policy::{Digest, Item};

use crate::{
    control::{
        protocol::{Declined, HistoryQuery, Reply},
        wire,
    },
    enforcer::Handle,
    history::{Entry, Head, Line, Step},
};

const BROKEN: &str = "the history has been tampered with or damaged: the changes that are marked as \
                      unverified may be false, and some may be missing";

pub(super) fn send(enforcer: &Handle, query: &HistoryQuery, out: impl Write) -> anyhow::Result<()> {
    let head = Head::of(&enforcer.policy());
    let reading = enforcer.history.read(head)?;
    let (mut out, mut is_broken) = (BufWriter::new(out), reading.is_broken);
    let is_about_files = !query.paths.is_empty() || query.digest.is_some();
    let needle = query
        .digest
        .map(|digest| digest.to_string())
        .unwrap_or_default();
    let mut changes: Vec<_> = reading
        .changes
        .iter()
        .filter(|change| selects(query, &change.entry))
        .collect();
    changes.sort_by_key(|change| !change.entry.restored);
    for change in changes {
        let steps = reading.steps(change, needle.as_bytes());
        is_broken |= steps.is_err();
        let verified = change.is_verified && steps.is_ok();
        let mut steps = steps.ok().flatten().unwrap_or_default();
        steps.retain(|step| !is_about_files || concerns(query, step));
        if is_about_files && steps.is_empty() {
            continue;
        }
        steps.truncate(query.max_steps.unwrap_or(usize::MAX));
        let first = Line::Change {
            entry: change.entry.clone(),
            verified,
        };
        for line in [first].into_iter().chain(steps.into_iter().map(Line::Step)) {
            wire::send(&mut out, &Reply::Item(line))?;
        }
    }
    out.flush()?;
    if is_broken {
        Err(Declined(BROKEN.into()).into())
    } else {
        Ok(())
    }
}

fn selects(query: &HistoryQuery, entry: &Entry) -> bool {
    query.serial.is_none_or(|serial| entry.serial == serial)
        && query.since.is_none_or(|since| entry.time >= since)
        && query
            .user
            .is_none_or(|uid| entry.actor.auid.unwrap_or(entry.actor.uid) == uid)
        && query.by.is_none_or(|by| entry.by == by)
}

fn concerns(query: &HistoryQuery, step: &Step) -> bool {
    let has_digest = |sha256: Digest| query.digest.is_none_or(|wanted| wanted == sha256);
    match step.item() {
        Item::Ban(sha256) => query.paths.is_empty() && has_digest(*sha256),
        Item::ImageFile(record) => query.paths.is_empty() && has_digest(record.sha256),
        Item::Record(record) => {
            let mut paths = query.paths.iter();
            has_digest(record.sha256)
                && (query.paths.is_empty()
                    || paths.any(|path| record.path.as_path().starts_with(path)))
        }
        Item::Document { .. } | Item::Mode(_) => false,
    }
}
