//! The verdict on a file that the caller has open.

use anyhow::{Context, ensure};
use binauth_common::{container::Admission, decision::Layer};
use binauth_host::{
    cgroups::Cgroups, containers, filesystems::local_magic, inspect, logins, processes,
};
use binauth_policy::{Circumstances, Device, FileFacts, Reason, image};

use super::caller::Caller;
use crate::{
    control::{
        Verdict,
        protocol::{Declined, Explanation, OpenFile, Setting},
    },
    daemon::{context::Daemon, events::UNCOVERED},
    enforcer::Now,
    history::Head,
};

pub(super) fn explain(
    daemon: &Daemon,
    caller: Caller,
    file: OpenFile,
) -> anyhow::Result<Explanation> {
    let enforcer = &daemon.enforcer;
    ensure!(
        file.container.is_none() || caller.is_root(),
        "only root may ask about a container"
    );
    let asker = file.container.unwrap_or(caller.pid);
    let (mount, place) = inspect::mount_and_place_of_descriptor(caller.pid, file.descriptor, asker)
        .context("cannot tell where the file is")?;
    let is_for_another = file.user.is_some();
    let (uid, groups) = file.user.map_or_else(|| processes::identity(asker), Ok)?;
    let state = enforcer.fresh_state();
    let (profiles, filesystems) = (&state.filesystems.profiles, &state.filesystems);
    let cgroups = Cgroups::find(&filesystems.mounts);
    // Opening a file elsewhere could hang on its server. A user's overlay may lie on one.
    let is_local = filesystems.is_local(place.device)
        || !filesystems.trusted.contains_key(&place.device)
            && local_magic(&mount).is_some()
            && (mount.kind != "overlay" || caller.is_root());
    let prober = if is_local {
        enforcer.prober.get()
    } else {
        None
    };
    let own = cgroups.and_then(|cgroups| cgroups.profile_of_process(asker, profiles));
    let of_login = profiles.of_login(uid, &groups);
    let profile = match &file.profile {
        Some(name) => profiles.named(name).map_err(Declined::from_error)?,
        None if is_for_another && of_login != profiles.host() => of_login,
        None => own.unwrap_or(profiles.host()),
    };
    let mut case = Circumstances {
        uid,
        groups,
        is_program: !file.is_library,
        ..Circumstances::anyone(profile.word.number())
    };
    let reopen = || inspect::open_regular(&inspect::descriptor_path(caller.pid, file.descriptor));
    let description = prober
        .as_ref()
        .and_then(|prober| prober.describe(&reopen().ok()?).ok());
    if let Some(description) = &description {
        (case.layer, case.trust) = (description.layer, Some(description.trust));
    }
    let mut facts = FileFacts {
        place,
        sha256: file.sha256,
        size: file.size,
        privileges: file.privileges,
    };

    if profile.settings.containers {
        let is_on_a_volume = case.layer == Layer::NONE;
        let overlay = if is_on_a_volume {
            containers::root_device(asker)
        } else {
            Some(facts.place.device)
        };
        let bindings = daemon.containers.bindings();
        case.binding = bindings
            .into_iter()
            .find(|it| Some(Device(it.device)) == overlay);
        case.is_shipped = case.binding.is_some_and(|binding| {
            binding.admission == Admission::ANY_IMAGE
                && case.layer != Layer::LOWER
                && caller.is_root()
                && daemon.containers.is_shipped(
                    asker,
                    &binding,
                    is_on_a_volume,
                    (facts.sha256, facts.size),
                )
        });
    }

    let policy = enforcer.policy();
    let view = filesystems.view(&*policy);
    if let Some(description) = description
        && !(profile.settings.containers && case.layer != Layer::NONE)
    {
        facts.place = view.place_for_hooks(&facts, description.location_key, description.location);
    }
    case.is_at_home = is_local && logins::is_at_home(&view, &facts.place, uid);
    let assessment = view.assess_in(&facts, &case);
    let allowed_under =
        (assessment.reason != Reason::Enrolled).then(|| view.profile_allowing(&facts, &case));
    let allowed_under = allowed_under.flatten().map(|profile| profile.name.clone());
    let (mut reason, mut record) = (assessment.reason, assessment.record.cloned());
    let setting = match case.layer {
        Layer::LOWER if profile.settings.containers => Setting::Image,
        Layer::COPIED_UP if profile.settings.containers => Setting::CopiedUp,
        Layer::UPPER | Layer::SPLIT if profile.settings.containers => Setting::WritableLayer,
        _ if case.binding.is_some() => Setting::Volume,
        _ if record.is_none() && view.is_in_workspace(&facts.place, &case) => Setting::Workspace,
        _ => Setting::Host,
    };
    let mut advice = None;
    if reason == Reason::ImageNotEnrolled {
        let id = case.binding.as_ref().and_then(image::id_of);
        let (cause, text) = daemon.events.image_refusals.of(id);
        (reason, advice) = (cause, Some(text));
    } else if file.container.is_some() && reason != Reason::Enrolled && !profile.settings.containers
    {
        advice = Some(UNCOVERED.into());
    }
    // The digest is the caller's word, so it must not reveal records of other files.
    if !caller.is_root() {
        record.take_if(|record| !view.records_of(&facts.place).contains(&&*record));
    }
    let head = Head::of(&policy);
    drop(policy);
    let change = record
        .as_ref()
        .filter(|_| file.wants_history && caller.is_root())
        .and_then(|record| enforcer.history.read(head).ok()?.behind(record).cloned());
    if reason == Reason::Enrolled
        && let Some(prober) = prober
        && prober.has_writer(&reopen()?)?
    {
        reason = Reason::OpenForWrite;
    }
    Ok(Explanation {
        verdict: Verdict::new(reason, state.profile_enforces(profile, Now::read())),
        reason,
        record,
        profile: profile.name.clone(),
        allowed_under,
        setting,
        change,
        advice,
    })
}
