//! Sends the policy's items, which can be too many to encode beforehand.

use std::{
    io::{BufWriter, Write},
    iter,
    os::unix::net::UnixStream,
};

use binauth_policy::Item;

use crate::{
    control::{protocol::Reply, wire},
    enforcer::Handle,
};

pub(super) fn send(
    enforcer: &Handle,
    beside: Option<&[String]>,
    root: &UnixStream,
) -> anyhow::Result<()> {
    // The command may be printing into a pager.
    root.set_write_timeout(None)?;
    let mut out = BufWriter::with_capacity(1 << 16, root);
    let (mut items, mut group) = (enforcer.items().peekable(), Vec::new());
    while let Some(first) = items.next() {
        let path = first.record().map(|record| &record.path);
        let is_there = |item: &Item| item.record().is_some_and(|it| Some(&it.path) == path);
        group.extend(iter::from_fn(|| items.next_if(is_there)));
        group.insert(0, first);
        let mut records = group.iter().filter_map(Item::record);
        if beside.is_none_or(|sources| records.any(|it| sources.contains(&it.origin.source))) {
            (group.iter()).try_for_each(|item| wire::send(&mut out, &Reply::Item(item)))?;
        }
        group.clear();
    }
    Ok(out.flush()?)
}
