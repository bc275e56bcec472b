//! `doctor`'s checks of profiles, containers and the seal.

use std::fs;

use binauth_host::{
    cgroups::Cgroups, config, containers::Containers, filesystems::host_mounts, processes, units,
};
use binauth_kernel::fitness::Check;
use binauth_policy::{
    Profile, Profiles,
    config::Config,
    paths,
    text::{Escaped, counted, quoted},
};
use binauth_service::control::protocol::Status;

pub(super) fn checks(status: &Status) -> Vec<Check> {
    let mut checks: Vec<_> = status
        .limits
        .iter()
        .map(|limit| Check::passed("kernel", format!("note: {limit}")))
        .collect();
    // A faulty configuration is reported by another check.
    let config = config::load(paths::CONFIG_DIR.as_ref()).and_then(config::with_bundle_in_force);
    let Ok(Config { profiles, .. }) = config else {
        return checks;
    };
    match host_mounts().and_then(|mounts| Cgroups::find(&mounts)) {
        Ok(cgroups) => checks.extend(containers(&cgroups, &profiles)),
        Err(error) if profiles.iter().count() > 1 => checks.push(Check::failed(
            "profiles",
            error.to_string(),
            "boot with systemd.unified_cgroup_hierarchy=1",
        )),
        Err(_) => {}
    }
    checks.extend(bindings(&profiles));
    checks.extend(profiles.iter().flat_map(workspaces));
    if profiles.host().settings.sealed {
        checks.extend([lockdown(), modules(&profiles)]);
    }
    checks
}

/// Names of units and cgroups that put no process under their profile.
fn bindings(profiles: &Profiles) -> Vec<Check> {
    let impossible = profiles.iter().flat_map(Profile::impossible_names);
    let mut checks: Vec<_> = impossible
        .map(|detail| Check::failed("profiles", detail, "correct the name"))
        .collect();
    match units::unbound(profiles) {
        Ok(unbound) => checks.extend(
            unbound
                .into_iter()
                .map(|unit| Check::failed("profiles", unit.detail, unit.fix)),
        ),
        Err(error) => checks.push(Check::failed(
            "profiles",
            format!("their units cannot be looked up: {error:#}"),
            "run this on the host, where systemctl works",
        )),
    }
    checks
}

/// Running containers that no profile for containers has.
fn containers(cgroups: &Cgroups, profiles: &Profiles) -> Option<Check> {
    let running = std::collections::BTreeSet::from_iter(
        processes::pids().filter_map(|pid| processes::cgroup(pid).ok()),
    );
    let mut known = Containers::default();
    let (covered, stray): (Vec<_>, Vec<_>) = running
        .iter()
        .filter(|cgroup| known.identify(cgroup).is_some())
        .partition(|cgroup| cgroups.profile_of(cgroup, profiles).settings.containers);
    let has_profile = profiles.iter().any(|profile| profile.settings.containers);
    let Some(example) = stray.first() else {
        let detail = format!(
            "{} under a profile for containers",
            counted(covered.len(), "container")
        );
        return has_profile.then(|| Check::passed("containers", detail));
    };
    Some(Check::failed(
        "containers",
        format!(
            "images grant nothing to {}, such as {}",
            counted(stray.len(), "running container"),
            Escaped(example.as_bytes())
        ),
        if has_profile {
            "add its cgroup to the profile for containers; for rootless ones see /usr/share/doc/binauth/docs/containers.md"
        } else {
            "copy /usr/share/binauth/profiles/container-host.toml into /etc/binauth/conf.d/, and reload"
        },
    ))
}

/// Locations hold no symbolic links, so a rule for one never applies.
fn workspaces(profile: &Profile) -> impl Iterator<Item = Check> {
    let directories = profile
        .settings
        .workspaces
        .iter()
        .filter_map(binauth_policy::Workspace::directory)
        .chain(&profile.settings.script_directories);
    directories.filter_map(|named| {
        let real = fs::canonicalize(&named.0)
            .ok()
            .filter(|real| *real != named.0)?;
        Some(Check::failed(
            "profiles",
            format!(
                "{} in the profile {} leads through a symbolic link",
                quoted(&named.0),
                profile.name
            ),
            format!("write {} there", quoted(real)),
        ))
    })
}

fn lockdown() -> Check {
    let level = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    if level.contains("[integrity]") {
        return Check::passed("seal", "the kernel is locked down, as the seal needs");
    }
    Check::failed(
        "seal",
        "without lockdown, root can get around the seal by hibernation, MSRs, ACPI tables and debugfs",
        "boot with lockdown=integrity. Add Secure Boot and a boot loader password, or root can reboot without it",
    )
}

fn modules(profiles: &Profiles) -> Check {
    use binauth_common::profile::Features;
    let is_open = |profile: &&Profile| {
        !profile.word.has(Features::KERNEL)
            || profile
                .word
                .has(Features::AUDIT_KERNEL.union(Features::ALWAYS_AUDIT))
    };
    match profiles.iter().find(is_open) {
        None => Check::passed("seal", "only enrolled modules load, as the seal needs"),
        Some(profile) => Check::failed(
            "seal",
            format!(
                "under the profile {}, root can load a module that removes the seal",
                profile.name
            ),
            "enforce kernel = \"enrolled\" there",
        ),
    }
}
