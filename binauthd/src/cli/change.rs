//! What all changing commands share.

use std::io;

use binauth_policy::{Edit, module::Risk};
use binauth_service::control::{Client, protocol::Summary};
use binauth_sources::record_details::complete;

use super::{modules, output::Output};
pub(crate) use binauth_service::control::protocol::Options as ChangeArgs;

/// Applies `edits`, all or none, and says what changed.
pub(crate) fn submit(
    edits: Vec<Edit>,
    options: ChangeArgs,
    output: Output,
) -> anyhow::Result<Summary> {
    let summary = apply(edits, options)?;
    report(&summary, output)?;
    Ok(summary)
}

/// [`submit`], without printing.
pub(crate) fn apply(edits: Vec<Edit>, options: ChangeArgs) -> anyhow::Result<Summary> {
    apply_allowing(edits, &[], options)
}

/// [`apply`], where kernel modules may import these kinds of symbol.
pub(super) fn apply_allowing(
    edits: Vec<Edit>,
    imports: &[Risk],
    options: ChangeArgs,
) -> anyhow::Result<Summary> {
    send(edits, imports, None, options)
}

/// [`apply`], unless the policy has moved on from this serial.
pub(crate) fn apply_to_serial(
    edits: Vec<Edit>,
    serial: u64,
    options: ChangeArgs,
) -> anyhow::Result<Summary> {
    send(edits, &[], Some(serial), options)
}

fn send(
    mut edits: Vec<Edit>,
    imports: &[Risk],
    base_serial: Option<u64>,
    options: ChangeArgs,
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
    Ok(Client::connect()?.change(&edits, base_serial, options)?)
}

pub(crate) fn report(summary: &Summary, output: Output) -> io::Result<()> {
    let Summary {
        added,
        removed,
        serial,
        ..
    } = summary;
    let text = match (summary.changed, summary.dry_run) {
        (false, _) => "Nothing changed.".into(),
        (true, true) => format!(
            "Would add {added} and remove {removed}. Nothing changed, as this is a dry run."
        ),
        (true, false) => {
            format!("Added {added} and removed {removed}. The policy is at serial {serial}.")
        }
    };
    output.item(summary, text)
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
