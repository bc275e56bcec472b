//! The part of `/metrics` about enforcement. No label holds anything that a user chose.

use std::collections::BTreeMap;

use binauth_common::{
    event::{Cause, Hook},
    state::Counters,
};
use binauth_kernel::watch::Area;
use binauth_policy::{Mode, Name, Reason};
use bytemuck::Zeroable;

use super::page::Page;
use crate::{
    control::{
        Verdict,
        protocol::{ProfileStatus, Status},
    },
    daemon::{context::Daemon, events::Tally},
};

/// The refusals that any host can see, whatever its settings.
fn is_usual(hook: Hook, reason: Reason) -> bool {
    match hook {
        Hook::Exec | Hook::Mmap | Hook::Mprotect => {
            reason != Reason::Enrolled && reason < Reason::InUse
        }
        Hook::Module => matches!(reason, Reason::NotEnrolled | Reason::Modified),
        _ => hook == Hook::Write && reason == Reason::InUse,
    }
}

/// Only the profiles of the present configuration are labels.
fn profile_families(page: &mut Page, status: &Status, refusals: &BTreeMap<(Name, Verdict), u64>) {
    let modes = status
        .profiles
        .iter()
        .flat_map(|ProfileStatus { name, mode, .. }| {
            [Mode::Audit, Mode::Enforce].map(|label| {
                (
                    format!(r#"{{profile="{name}",mode="{label}"}}"#),
                    u8::from(*mode == label),
                )
            })
        });
    page.family(
        "profile_mode",
        "1 for the mode in effect in each profile.",
        modes,
    );
    let refusals = status
        .profiles
        .iter()
        .flat_map(|ProfileStatus { name, .. }| {
            [Verdict::Denied, Verdict::WouldDeny].map(|verdict| {
                let count = refusals.get(&(name.clone(), verdict)).copied().unwrap_or(0);
                (
                    format!(r#"{{profile="{name}",verdict="{verdict}"}}"#),
                    count,
                )
            })
        });
    page.family(
        "profile_refusals_total",
        "Refusals in each profile.",
        refusals,
    );
    page.single(
        "sealed",
        "1 while changes need a signature.",
        u8::from(status.sealed),
    );
}

fn kernel_families(page: &mut Page, status: &Status) {
    page.single(
        "kernel_findings",
        "Changes of the running kernel that were found in this boot.",
        status.kernel_findings,
    );
    let watch = status.kernel_watch.as_ref();
    let watched = Area::ALL.map(|area| {
        let is_watched = watch.is_some_and(|watch| !watch.not_watched.contains(&area));
        (format!(r#"{{what="{area}"}}"#), u8::from(is_watched))
    });
    page.family(
        "kernel_watched",
        "1 if the last check of the kernel covered this in full.",
        watched,
    );
}

pub(super) fn render(page: &mut Page, daemon: &Daemon, status: &Status, tally: Tally) {
    let counters = daemon
        .enforcer
        .prober
        .statistics()
        .map_or_else(Counters::zeroed, |statistics| statistics.counters);
    let mut decisions = tally.refusals;
    let mut dropped = tally.dropped + daemon.events.log.dropped();
    for &hook in Hook::ALL {
        if matches!(
            hook,
            Hook::Exec | Hook::Mmap | Hook::Mprotect | Hook::Script | Hook::Module | Hook::Kexec
        ) {
            let allowed = counters.tag_hits[hook as usize] + counters.walked[hook as usize];
            decisions.insert((hook, Verdict::Allowed, Reason::Enrolled), allowed);
        }
        for (by_reason, enforcing) in counters.unreported[hook as usize].iter().zip([false, true]) {
            for (&count, &reason) in by_reason.iter().zip(Reason::ALL) {
                // A series that starts at zero lets `increase()` see the first refusal.
                if count > 0 || is_usual(hook, reason) {
                    *decisions
                        .entry((hook, Verdict::new(reason, enforcing), reason))
                        .or_default() += count;
                }
                dropped += count;
            }
        }
    }
    let modes = ["audit", "enforce", "off"].map(|mode| {
        (
            format!(r#"{{mode="{mode}"}}"#),
            u8::from(status.mode == mode),
        )
    });
    let invalidations = Cause::ALL
        .iter()
        .zip(counters.invalidations)
        .map(|(cause, count)| (format!(r#"{{cause="{cause}"}}"#), count));
    let decisions = decisions
        .into_iter()
        .map(|((hook, verdict, reason), count)| {
            (
                format!(r#"{{hook="{hook}",verdict="{verdict}",reason="{reason}"}}"#),
                count,
            )
        });
    page.family("mode", "1 for the mode in effect.", modes);
    page.single(
        "enforcing",
        "1 if the canary has just been refused.",
        u8::from(status.enforcing),
    );
    page.single(
        "hooks_live",
        "1 if the hooks have just seen the canary, in either mode.",
        u8::from(status.hooks_live),
    );
    page.single(
        "fallback",
        "1 while the store cannot be used, and the installed packages stand in for it.",
        u8::from(status.fallback),
    );
    page.family(
        "hook_group_ok",
        "1 if this optional group of hooks is attached and has passed its self-test.",
        status
            .hook_groups
            .iter()
            .map(|group| (format!(r#"{{group="{}"}}"#, group.name), u8::from(group.ok))),
    );
    page.single(
        "warnings",
        "Warnings that `binauth status` shows.",
        status.warnings.len(),
    );
    kernel_families(page, status);
    page.single(
        "policy_serial",
        "Rises with every change of the policy.",
        status.serial,
    );
    page.single(
        "temporary_records",
        "Records that end by themselves.",
        status.temporary,
    );
    page.single("records", "Records in the policy.", status.records);
    page.single(
        "cache_hits_total",
        "Checks that needed no hashing.",
        status.cache.hits,
    );
    page.single(
        "cache_misses_total",
        "Checks that hashed the file.",
        status.cache.misses,
    );
    page.single("cache_entries", "Files in the cache.", status.cache.entries);
    page.single(
        "cache_capacity",
        "Files that the cache can hold before it grows.",
        status.cache.capacity,
    );
    page.family(
        "cache_invalidations_total",
        "Cached files that were changed, renamed or evicted.",
        invalidations,
    );
    page.family("decisions_total", "Verdicts of the hooks.", decisions);
    profile_families(page, status, &tally.by_profile);
    page.single(
        "events_dropped_total",
        "Refusals that are missing from `binauth events`.",
        dropped,
    );
    page.single(
        "log_lines_dropped_total",
        "Lines that are missing from the journal.",
        tally.unlogged + daemon.log.dropped_lines() + daemon.outlets.journal.dropped(),
    );
    page.single(
        "audit_records_dropped_total",
        "Refusals and changes that no auditd was there to take.",
        daemon.outlets.audit.dropped(),
    );
    page.single(
        "runs_dropped_total",
        "Starts that are missing from `binauth events --runs`.",
        counters.unlogged_runs + daemon.runs.log.dropped(),
    );
}
