//! Decides what a container that is starting may run.

use binauth_common::container::{Admission, Binding, Question};
use binauth_host::containers::{Containers, LocalImage};
use binauth_policy::{Digest, Images, Reason, image, text::shell_word};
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
        let (local, cgroup) = (sighting.image.as_ref(), &sighting.cgroup);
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
        let find_namespace = || Containers::default().identify(cgroup)?.namespace();
        let namespace = (!settings.namespaces.is_empty())
            .then(find_namespace)
            .flatten();
        let mode = match settings.images_in(namespace.as_deref()) {
            // A user's image is whatever the user makes.
            Images::Any if !is_roots => Images::Enrolled,
            mode => mode,
        };
        let is_admitted = local.is_some_and(|local| self.admit(local, mode, is_roots));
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
    fn admit(&self, local: &LocalImage, mode: Images, is_roots: bool) -> bool {
        let counts = |source: &str| mode != Images::Signed || source != image::BY_HAND;
        let is_enrolled = || self.signed.is_enrolled(self.enforcer, local.id, counts);
        let refusal = if is_enrolled() {
            None
        } else if mode == Images::Any {
            return true;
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
