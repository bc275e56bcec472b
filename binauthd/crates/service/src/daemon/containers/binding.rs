//! Decides what a container that is starting may run.

use binauth_common::container::{Admission, Binding, Question};
use binauth_host::{
    containers::{Containers, LocalImage},
    node,
};
use binauth_policy::{Digest, Images, Reason, Settings, image, text::shell_word};
use tracing::warn;

use super::{sighting::Sighting, signed::SignedImages};
use crate::{
    daemon::{events::Events, last_use::LastUses},
    enforcer::Handle,
};

pub(super) struct Binder<'a> {
    pub(super) enforcer: &'a Handle,
    pub(super) events: &'a Events,
    pub(super) last_uses: &'a LastUses,
    pub(super) signed: &'a SignedImages,
}

impl Binder<'_> {
    pub(super) fn bind(&self, question: &Question, sighting: &Sighting) -> Binding {
        let local = sighting.image.as_ref();
        let is_roots = question.is_roots != 0;
        if let Some(local) = local.filter(|_| is_roots)
            && let Err(error) = local.store.remember()
        {
            warn!("cannot note where a container runtime keeps its images: {error}");
        }
        let state = self.enforcer.state();
        let settings = &state
            .config
            .profiles
            .numbered(question.profile as u8)
            .settings;
        let mode = mode_of(settings, sighting, is_roots);
        let is_admitted =
            local.is_some_and(|local| self.admit(local, mode, is_roots, &sighting.cgroup));
        let admission = match mode {
            Images::Any => Admission::ANY_IMAGE,
            Images::Signed if !is_admitted => Admission::NOTHING,
            _ => Admission::IF_ENROLLED,
        };
        let id = local.map(|local| local.id);
        let stand_in = || Digest::of(&sighting.overlay.fingerprint());
        Binding {
            image: id.map(Digest::words).unwrap_or_default(),
            key: image::key(
                id.filter(|_| admission != Admission::NOTHING)
                    .unwrap_or_else(stand_in),
            ),
            device: question.device,
            admission,
        }
    }

    /// Enrols the image if its signature allows that. Otherwise it leaves the cause for the events.
    fn admit(&self, local: &LocalImage, mode: Images, is_roots: bool, cgroup: &str) -> bool {
        let counts = |source: &str| mode != Images::Signed || source != image::BY_HAND;
        let is_enrolled = || self.signed.is_enrolled(self.enforcer, local.id, counts);
        let refusal = if is_enrolled() {
            None
        } else if mode == Images::Any {
            return true;
        } else if node::own_cgroup().as_deref() == Some(cgroup) {
            // Verifying a signature takes a program of this very image.
            Some((
                Reason::ImageNotEnrolled,
                "binauth's own image must be in the bundle.".into(),
            ))
        } else {
            match self.signed.enrol(self.enforcer, self.events, local, is_enrolled) {
                Some(Ok(())) => None,
                Some(Err(fault)) => Some((Reason::ImageUnsigned, format!("No signature enrols its image: {fault:#}."))),
                None if mode == Images::Signed => Some((
                    Reason::ImageUnsigned,
                    "Only signed images run here, and no rule in [[signed_images]] has its repository.".into(),
                )),
                None => Some((Reason::ImageNotEnrolled, advice(local, is_roots))),
            }
        };
        let is_admitted = refusal.is_none();
        if is_admitted {
            self.last_uses.note_image(local.id);
        }
        self.events.image_refusals.set(local.id, refusal);
        is_admitted
    }
}

fn mode_of(settings: &Settings, sighting: &Sighting, is_roots: bool) -> Images {
    let container = || {
        Containers::default()
            .identify(&sighting.cgroup)
            .unwrap_or_default()
    };
    let mode = if settings.namespaces.is_empty() || !sighting.cgroup.contains("kubepods") {
        settings.images_in(None)
    } else if let Some(namespace) = container().namespace() {
        settings.images_in(Some(&namespace))
    } else {
        warn!(
            "cannot tell the namespace of {}, so it gets the strictest mode",
            sighting.cgroup.escape_debug()
        );
        let strictest = [Images::Signed, Images::Enrolled]
            .into_iter()
            .find(|it| settings.image_modes().any(|mode| mode == *it));
        strictest.unwrap_or(Images::Any)
    };
    // A volume can be an overlay too, and a container can make it its root directory.
    let is_an_image =
        || sighting.image.is_some() || sighting.is_root && container().image.is_none();
    // A user's image is whatever the user makes.
    if mode == Images::Any && !(is_roots && is_an_image()) {
        Images::Enrolled
    } else {
        mode
    }
}

fn advice(local: &LocalImage, is_roots: bool) -> String {
    let source = local.as_source();
    let command = match source.split_once(':') {
        Some((runtime, name)) if !is_roots => {
            let runtime = runtime.trim_end_matches("-daemon");
            format!(
                "{runtime} save {} | sudo binauth image enroll -",
                shell_word(name.as_bytes())
            )
        }
        _ => format!("binauth image enroll {}", shell_word(source.as_bytes())),
    };
    format!("Its image is not enrolled. To allow it: {command}")
}
