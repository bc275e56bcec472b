//! Answers the hooks' questions about containers, for which a process is stopped meanwhile. Each
//! container has a thread of its own for that, so that no download holds up another.

mod binding;
mod copies;
mod signed;

use std::{collections::HashSet, fs, sync::Mutex, thread, time::Duration};

use binauth_common::{
    container::{Admission, Binding, Question},
    location::Location,
};
use binauth_host::{
    containers::{LocalImage, Overlay},
    peer::Process,
    processes,
    sync::lock,
};
use binauth_kernel::{ContainerMaps, Doorbell};
use binauth_policy::{Device, Digest};
use rustix::process::{Signal, pidfd_send_signal};
use tracing::warn;

use self::{binding::Binder, copies::Copies, signed::SignedImages};
use super::events::{Events, Runs};
use crate::enforcer::Handle;

const HEARTBEAT: Duration = Duration::from_secs(3);
/// A daemon that has died or frozen has no process stopped for it after this long.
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

/// A process's view of an overlay.
struct Sighting {
    overlay: Overlay,
    image: Option<LocalImage>,
    cgroup: String,
}

impl Sighting {
    /// Fails if the process has ended.
    fn of(process: &Process, device: Device) -> anyhow::Result<Self> {
        let table = process.read("mountinfo", fs::read)?;
        let cgroup = processes::cgroup(process.pid)?;
        // The overlay through which runc runs itself is in no table.
        let overlay = Overlay::find(&table, device);
        let image = overlay.as_ref().and_then(|it| LocalImage::of(it, &cgroup));
        Ok(Self {
            overlay: overlay.unwrap_or_default(),
            image,
            cgroup,
        })
    }

    fn layers(&self) -> Vec<std::path::PathBuf> {
        self.overlay
            .layers(self.image.as_ref().map(|image| &image.store))
    }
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
                Process::open(question.pid as i32)
                    .iter()
                    .for_each(|it| resume(it, &question));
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
                if let Ok(process) = Process::open(question.pid as i32) {
                    // Otherwise the process would ask again at once, and for ever.
                    if let Err(fault) = self.answer(binder, &process, &question) {
                        warn!(
                            "cannot answer for the container of process {}: {fault:#}",
                            process.pid
                        );
                        thread::sleep(HEARTBEAT);
                    }
                    resume(&process, &question);
                }
                self.with(|open| open.maps.close(key));
            }
        }
    }

    fn answer(
        &self,
        binder: &Binder<'_>,
        process: &Process,
        question: &Question,
    ) -> anyhow::Result<()> {
        let is_for_binding = question.content.images == Location::NOWHERE;
        if is_for_binding && self.with(|open| open.maps.is_bound(question.overlay)) == Some(true) {
            return Ok(());
        }
        let Ok(sighting) = Sighting::of(process, Device(question.device)) else {
            return Ok(());
        };
        if !is_for_binding {
            let own = question
                .content
                .images
                .is_an_image()
                .then(|| sighting.layers());
            let is_shipped = self.copies.find(
                own,
                Digest::from_words(question.content.digest),
                question.size,
            );
            return Ok(self
                .with(|open| open.maps.set_shipped(question.content, is_shipped))
                .unwrap_or(Ok(()))?);
        }
        let binding = binder.bind(
            question,
            &sighting.overlay,
            sighting.image.as_ref(),
            &sighting.cgroup,
        );
        if binding.admission == Admission::ANY_IMAGE {
            self.copies.note_layers(sighting.layers());
        }
        // Once the process has ended, another overlay may have this one's address.
        let is_there = || process.read("root", fs::metadata).is_ok();
        let bind = |open: &mut Open| {
            let result = open.maps.bind(question.overlay, binding);
            if !is_there() {
                open.maps.unbind(question.overlay);
            }
            result
        };
        Ok(self.with(bind).unwrap_or(Ok(()))?)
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
        let sighting = Process::open(pid).and_then(|it| Sighting::of(&it, Device(binding.device)));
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

fn resume(process: &Process, question: &Question) {
    if question.waits != 0 {
        let _ = pidfd_send_signal(&process.pidfd, Signal::CONT);
    }
}
