//! What all changing commands share.

use std::io;

use binauth_policy::{Edit, module::Risk, text::counted};
use binauth_service::{
    control::{Client, protocol::Summary},
    history::Affected,
};
use binauth_sources::record_details::complete;

use super::{modules, output::Output};
pub(crate) use binauth_service::control::protocol::Options as ChangeArgs;

/// Applies `edits`, all or none, and says what changed.
pub(crate) fn submit(
    edits: Vec<Edit>,
    options: &ChangeArgs,
    output: Output,
) -> anyhow::Result<Summary> {
    let summary = apply(edits, options)?;
    report(&summary, output)?;
    Ok(summary)
}

/// [`submit`], without printing.
pub(crate) fn apply(edits: Vec<Edit>, options: &ChangeArgs) -> anyhow::Result<Summary> {
    apply_allowing(edits, &[], options)
}

/// [`apply`], where kernel modules may import these kinds of symbol.
pub(super) fn apply_allowing(
    edits: Vec<Edit>,
    imports: &[Risk],
    options: &ChangeArgs,
) -> anyhow::Result<Summary> {
    send(edits, imports, None, options)
}

/// [`apply`], unless the policy has moved on from this serial.
pub(crate) fn apply_to_serial(
    edits: Vec<Edit>,
    serial: u64,
    options: &ChangeArgs,
) -> anyhow::Result<Summary> {
    send(edits, &[], Some(serial), options)
}

fn send(
    mut edits: Vec<Edit>,
    imports: &[Risk],
    base_serial: Option<u64>,
    options: &ChangeArgs,
) -> anyhow::Result<Summary> {
    let records: Vec<_> = edits
        .iter_mut()
        .filter_map(|edit| match edit {
            Edit::Add(record) | Edit::Replace(record) => Some(record),
            _ => None,
        })
        .collect();
    modules::check_module_imports(records.iter().map(|record| &**record), imports)?;
    complete(records.into_iter());
    Ok(Client::connect()?.change(&edits, base_serial, options.clone())?)
}

pub(crate) fn report(summary: &Summary, output: Output) -> io::Result<()> {
    if !summary.changed {
        return output.item(summary, "Nothing changed.");
    }
    name_files(&summary.files, summary.added + summary.removed, output)?;
    let Summary {
        banned,
        unbanned,
        serial,
        ..
    } = *summary;
    let (added, removed) = (summary.added - banned, summary.removed - unbanned);
    let (mut will, mut did) = (Vec::new(), Vec::new());
    if let Some(undone) = summary.undoes {
        will.push(format!("Would take back change {undone}."));
        did.push(format!("Took back change {undone}."));
    }
    if added + removed > 0 || banned + unbanned == 0 {
        will.push(format!("Would add {added} and remove {removed}."));
        did.push(format!("Added {added} and removed {removed}."));
    }
    if banned > 0 {
        will.push(format!("Would ban {}.", counted(banned, "digest")));
        did.push(format!("Banned {}.", counted(banned, "digest")));
    }
    if unbanned > 0 {
        will.push(format!("Would lift {}.", counted(unbanned, "ban")));
        did.push(format!("Lifted {}.", counted(unbanned, "ban")));
    }
    let text = if summary.dry_run {
        format!("{} Nothing changed, as this is a dry run.", will.join(" "))
    } else {
        format!("{} The policy is at serial {serial}.", did.join(" "))
    };
    output.item(summary, text)
}

/// Prints these files of `total`.
pub(super) fn name_files(files: &[Affected], total: usize, output: Output) -> io::Result<()> {
    files
        .iter()
        .try_for_each(|file| output.prose(format_args!("  {file}")))?;
    match total.saturating_sub(files.len()) {
        rest if rest == 0 || files.is_empty() => Ok(()),
        rest => output.prose(format_args!("  and {rest} more")),
    }
}

/// Reports a change that is not about records. `action` completes "Would ...", and `done` stands alone.
pub(crate) fn report_as(
    summary: &Summary,
    action: &str,
    done: &str,
    output: Output,
) -> io::Result<()> {
    match (summary.changed, summary.dry_run) {
        (false, _) => report(summary, output),
        (true, true) => output.item(
            summary,
            format!("Would {action}. Nothing changed, as this is a dry run."),
        ),
        (true, false) => output.item(summary, done),
    }
}
