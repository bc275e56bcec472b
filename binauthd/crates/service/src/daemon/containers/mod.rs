//! Answers the hooks' questions about containers, while a process waits. Each
//! container has a thread of its own for that, so that no download holds up another.

mod binding;
mod copies;
mod sighting;
mod signed;

use std::{collections::HashSet, fs, sync::Mutex, thread, time::Duration};

use binauth_common::{
    container::{Admission, Binding, Content, Question},
    location::Location,
};
use binauth_host::sync::lock;
use binauth_kernel::{ContainerMaps, Doorbell, KernelError};
use binauth_policy::{Device, Digest};
use rustix::process::{Pid, Signal, kill_process};
use tracing::warn;

use self::{binding::Binder, copies::Copies, sighting::Sighting, signed::SignedImages};
use super::events::{Events, Runs};
use crate::enforcer::Handle;

const HEARTBEAT: Duration = Duration::from_secs(3);
/// A daemon that has died or frozen has no process wait for it after this long.
const PROMISE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(crate) struct Containers {
    /// Absent without hooks, and once the daemon is stopping.
    open: Mutex<Option<Open>>,
    signed: SignedImages,
    copies: Copies,
}

struct Open {
    maps: ContainerMaps,
    /// The overlays that have a thread.
    busy: HashSet<u64>,
}

impl Containers {
    /// From now on the hooks ask. [`Self::serve`] must follow.
    pub(super) fn open(&self) -> anyhow::Result<Doorbell> {
        let mut maps = ContainerMaps::open()?;
        maps.listen_for(PROMISE)?;
        *lock(&self.open) = Some(Open {
            maps,
            busy: HashSet::new(),
        });
        Ok(Doorbell::open()?)
    }

    /// Has the hooks decide alone, and continues the processes that wait.
    pub(super) fn close(&self) {
        if let Some(Open { mut maps, .. }) = lock(&self.open).take() {
            let _ = maps.listen_for(Duration::ZERO);
            for (key, question) in maps.questions() {
                resume(&question);
                maps.close(key);
            }
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Open) -> T) -> Option<T> {
        lock(&self.open).as_mut().map(work)
    }

    pub(super) fn serve(
        &self,
        mut doorbell: Doorbell,
        enforcer: &Handle,
        events: &Events,
        runs: &Runs,
    ) {
        let binder = &Binder {
            enforcer,
            events,
            last_uses: &runs.last_uses,
            signed: &self.signed,
        };
        let unattended = |open: &mut Open| {
            let _ = open.maps.listen_for(PROMISE);
            let overlays = open.maps.questions().into_iter().map(|(_, it)| it.overlay);
            Vec::from_iter(overlays.filter(|overlay| open.busy.insert(*overlay)))
        };
        thread::scope(|scope| {
            while let Some(overlays) = self.with(unattended) {
                for overlay in overlays {
                    let work = move || self.answer_all(binder, overlay);
                    if thread::Builder::new()
                        .name("container".into())
                        .spawn_scoped(scope, work)
                        .is_err()
                    {
                        work();
                    }
                }
                self.copies.forget_if_idle();
                doorbell.wait(HEARTBEAT);
            }
        });
    }

    fn answer_all(&self, binder: &Binder<'_>, overlay: u64) {
        let next = |open: &mut Open| {
            let mut questions = open.maps.questions();
            questions.retain(|(_, question)| question.overlay == overlay);
            if questions.is_empty() {
                open.busy.remove(&overlay);
            }
            Some(questions).filter(|questions| !questions.is_empty())
        };
        while let Some(questions) = self.with(next).flatten() {
            for (key, question) in questions {
                if let Err(fault) = self.answer(binder, &question) {
                    warn!(
                        "cannot answer for the container of process {}: {fault}",
                        question.pid
                    );
                    // Or it would ask again at once.
                    thread::sleep(HEARTBEAT);
                }
                resume(&question);
                self.with(|open| open.maps.close(key));
            }
        }
    }

    fn answer(&self, binder: &Binder<'_>, question: &Question) -> Result<(), KernelError> {
        let is_for_binding = question.content.images == Location::NOWHERE;
        if is_for_binding && self.with(|open| open.maps.is_bound(question.overlay)) == Some(true) {
            return Ok(());
        }
        let Some(sighting) = Sighting::of(question.thread as i32, Device(question.device)) else {
            return Ok(());
        };
        if !is_for_binding {
            let Content { images, digest } = question.content;
            let own = images.is_an_image().then(|| sighting.layers());
            let is_shipped = self
                .copies
                .find(own, Digest::from_words(digest), question.size);
            return self.update(|maps| maps.set_shipped(question.content, is_shipped));
        }
        let binding = binder.bind(question, &sighting);
        if binding.admission == Admission::ANY_IMAGE {
            self.copies.note_layers(sighting.layers());
            // No process can wait while its loader is mapped, so that answer has to be there.
            for loader in self.copies.loaders(binding.key, &sighting.layers()) {
                let content = Content {
                    images: Location::image(binding.key),
                    digest: loader.words(),
                };
                self.update(|maps| maps.set_shipped(content, true))?;
            }
        }
        self.update(|maps| {
            maps.bind(question.overlay, binding)?;
            // Once the thread has ended, another overlay may have this one's address.
            if fs::read_link(format!("/proc/{}/root", question.thread)).is_err() {
                maps.unbind(question.overlay);
            }
            Ok(())
        })
    }

    fn update(
        &self,
        change: impl FnOnce(&mut ContainerMaps) -> Result<(), KernelError>,
    ) -> Result<(), KernelError> {
        self.with(|open| change(&mut open.maps)).unwrap_or(Ok(()))
    }

    pub(super) fn bindings(&self) -> Vec<Binding> {
        self.with(|open| open.maps.bindings().collect())
            .unwrap_or_default()
    }

    /// Whether drift mode takes this content for a copy, in the container of this process.
    pub(super) fn is_shipped(
        &self,
        pid: i32,
        binding: &Binding,
        is_on_a_volume: bool,
        content: (Digest, u64),
    ) -> bool {
        let sighting = Sighting::of(pid, Device(binding.device));
        let own = sighting.map(|it| it.layers()).unwrap_or_default();
        self.copies
            .find((!is_on_a_volume).then_some(own), content.0, content.1)
    }

    /// Withdraws what signatures have enrolled, once no runtime has it or no rule trusts it.
    pub(super) fn keep_up(&self, enforcer: &Handle, events: &Events) {
        self.signed
            .sweep_if_due(enforcer, events, || self.bindings());
    }

    pub(super) fn make_sweep_due(&self) {
        self.signed.make_sweep_due();
    }
}

fn resume(question: &Question) {
    if let Some(pid) = Pid::from_raw(question.pid as i32).filter(|_| question.is_stopped != 0) {
        // Fails only if it has been killed.
        let _ = kill_process(pid, Signal::CONT);
    }
}
