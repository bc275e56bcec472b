//! The verdict on a file that the caller has open.

use anyhow::Context;
use binauth_common::decision::Layer;
use binauth_host::{cgroups::Cgroups, file, processes};
use binauth_policy::{Circumstances, Facts, Reason};

use super::{
    Daemon,
    handlers::{Caller, current},
};
use crate::control::{
    Verdict,
    protocol::{Declined, Explanation, OpenFile, Setting},
};

pub(super) fn explain(
    daemon: &Daemon,
    caller: Caller,
    file: OpenFile,
) -> anyhow::Result<Explanation> {
    let place = file::place_of_descriptor(caller.pid, file.descriptor)
        .context("cannot tell where the file is")?;
    let (uid, groups) = file
        .user
        .map_or_else(|| processes::identity(caller.pid), Ok)?;
    let core = current(daemon);
    let (profiles, cgroups) = (
        core.config.profiles.clone(),
        Cgroups::find(&core.filesystems.mounts),
    );
    let prober = core
        .prober()
        .filter(|_| core.filesystems.is_local(place.device));
    drop(core);
    let profile = match (&file.profile, cgroups, processes::cgroup(caller.pid)) {
        (Some(name), ..) => profiles.named(name).map_err(Declined::from_error)?,
        (None, Ok(cgroups), Ok(cgroup)) => cgroups.profile_of(&cgroup, &profiles),
        _ => profiles.host(),
    };
    let mut case = Circumstances {
        uid,
        groups,
        is_program: !file.is_library,
        ..Circumstances::anyone(profile.word.number())
    };
    let reopen = || file::open_regular(&file::descriptor_path(caller.pid, file.descriptor));
    if let Some((layer, trust)) = prober
        .as_ref()
        .and_then(|prober| prober.describe(&reopen().ok()?).ok())
    {
        (case.layer, case.trust) = (layer, Some(trust));
    }
    let facts = Facts {
        place,
        sha256: file.sha256,
        size: file.size,
        privileges: file.privileges,
    };

    let core = daemon.core();
    let view = core.view();
    let assessment = view.assess_in(&facts, &case);
    let (mut reason, mut record) = (assessment.reason, assessment.record.cloned());
    let setting = match case.layer {
        Layer::LOWER if profile.settings.containers => Setting::Image,
        Layer::UPPER | Layer::SPLIT if profile.settings.containers => Setting::WritableLayer,
        _ if record.is_none() && view.is_in_workspace(&facts.place, case.profile) => {
            Setting::Workspace
        }
        _ => Setting::Host,
    };
    // The digest is the caller's word, so it must not reveal records of other files.
    if !caller.is_root() {
        record.take_if(|record| !view.records_of(&facts.place).contains(&&*record));
    }
    let enforces = core.profile_enforces(profile);
    drop(core);
    if let Some(prober) = prober.filter(|_| reason == Reason::Enrolled)
        && prober.has_writer(&reopen()?)?
    {
        reason = Reason::OpenForWrite;
    }
    Ok(Explanation {
        verdict: Verdict::new(reason, enforces),
        reason,
        record,
        profile: profile.name.clone(),
        setting,
    })
}
