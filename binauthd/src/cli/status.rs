//! `binauth status`.

use binauth_policy::{
    RawPath,
    text::{counted, some_of},
};
use binauth_service::control::{
    Client, ClientError,
    protocol::{CacheStatus, ProfileStatus, Request, Status},
};

use super::{exit::Outcome, kernel, outage::Outage, output::Output};

pub(crate) fn run(output: Output) -> anyhow::Result<Outcome> {
    let status = match Client::connect().and_then(|client| with_essentials(&client)) {
        Err(ClientError::NotRunning) => {
            let outage = Outage::examine()?;
            if output.json {
                output.item(&outage, "")?;
            }
            anyhow::bail!("{outage}")
        }
        status => status?,
    };
    output.item(&status, describe(&status))?;
    Ok(Outcome::success_if(status.hooks_live))
}

fn with_essentials(client: &Client) -> Result<Status, ClientError> {
    let mut status = client.thorough_status()?;
    if rustix::process::geteuid().is_root() {
        let refused: Vec<RawPath> = client.list(&Request::RefusedEssentials)?;
        if !refused.is_empty() {
            status.warnings.push(format!(
                "the policy refuses what is needed to log in or to administer the host: {}; \
                 `binauth doctor` says how to mend that",
                some_of(&refused)
            ));
        }
    }
    Ok(status)
}

fn describe(status: &Status) -> String {
    let mut mode = status.mode.clone();
    if let Some((at, to)) = status.reverts_at.zip(status.reverts_to) {
        mode += &format!(" until {at:.0}, then {to}");
    }
    if let Some(switch) = &status.boot_switch {
        mode += &format!(" (booted with binauth={switch})");
    }
    let enforcing = match (status.enforcing, status.hooks_live) {
        (true, _) => "yes, the canary was just refused",
        (false, true) => "no, but the hooks are live and report what they would refuse",
        (false, false) => "NO, the hooks are not running",
    };
    let CacheStatus {
        hits,
        misses,
        entries,
        ..
    } = status.cache;
    let rate = Some(hits + misses)
        .filter(|&checks| checks > 0)
        .map(|checks| format!(" ({:.2}% hits)", 100.0 * hits as f64 / checks as f64));
    let warnings: String = status
        .warnings
        .iter()
        .map(|warning| format!("\nWarning:    {warning}"))
        .collect();
    let profiles: String = status.profiles.iter().map(describe_profile).collect();
    let seal = match status.unsealed_until {
        Some(end) => format!("\nSealed:     lifted until {end:.0}"),
        None if status.sealed => "\nSealed:     yes".into(),
        None => String::new(),
    };
    let limits: String = status
        .limits
        .iter()
        .map(|limit| format!("\nLimit:      {limit}"))
        .collect();
    let bundle = status.bundle.iter().map(|it| format!("Bundle:     {it}\n"));
    let poll = status.poll.iter().map(|it| format!("Source:     {it}\n"));
    let measured = status.measurements.iter().map(|list| {
        let state = if list.complete { "" } else { ", INCOMPLETE" };
        format!("Measured:   {} entries{state}\n", list.entries)
    });
    let origin = if status.fallback {
        "of the fallback".into()
    } else {
        format!("serial {}", status.serial)
    };
    let groups = status.hook_groups.iter().map(|group| {
        let state = if group.ok { "" } else { " (FAILED)" };
        format!(", {}{state}", group.name)
    });
    let hooks = if status.hooks_live {
        format!("Hooks:      core{}\n", groups.collect::<String>())
    } else {
        String::new()
    };
    let temporary = status.temporary_until.map(|end| {
        let records = counted(status.temporary, "record");
        format!("Temporary:  {records}, of which the first ends at {end:.0}\n")
    });
    let fleet: String = temporary
        .into_iter()
        .chain(bundle)
        .chain(poll)
        .chain(measured)
        .chain(kernel::status_line(status))
        .collect();
    format!(
        "Mode:       {mode}\n\
         Enforcing:  {enforcing}\n\
         {hooks}\
         Policy:     {} records, {origin}\n\
         {fleet}\
         Cache:      {entries} entries, {hits} hits, {misses} misses{}{profiles}{seal}{limits}{warnings}",
        status.records,
        rate.unwrap_or_default(),
    )
}

fn describe_profile(
    ProfileStatus {
        name,
        mode,
        protections,
    }: &ProfileStatus,
) -> String {
    let chosen = protections.each().into_iter().filter(|&(.., is_on)| is_on);
    let settings = chosen.map(|(protection, setting, _)| {
        format!(
            ", {setting}{}",
            if protections.audit.contains(&protection) {
                " (audit)"
            } else {
                ""
            }
        )
    });
    format!(
        "\nProfile:    {name}: {mode}{}",
        settings.into_iter().collect::<String>()
    )
}
