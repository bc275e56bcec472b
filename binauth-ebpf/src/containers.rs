//! Ties a container to its image. Only the daemon can tell which that is. See
//! [`binauth_common::container`].

use aya_ebpf::{bindings::BPF_NOEXIST, helpers::bpf_get_current_pid_tgid};
use binauth_common::{
    Words,
    container::{Admission, Binding, Content, Question},
    decision::{Layer, Subject},
    location::Location,
    profile::Features,
};

use crate::{
    kernel::{self, Shared, Superblock, Task, Untyped, verified_once},
    maps::{COPIES, DOORBELL, LISTENING, OVERLAYS, QUESTIONS},
    policy::Generation,
    target::Target,
};

#[inline(always)]
pub fn root_of_caller() -> Untyped<Superblock> {
    let task = kernel::current_task().untyped();
    task.directories().root().superblock()
}

#[inline(never)]
pub fn binding(overlay: Untyped<Superblock>) -> Option<Shared<Binding>> {
    kernel::value(&OVERLAYS, &overlay.address())
}

/// The container's overlay: the one that the file is on, or else that of the caller's root.
#[inline(always)]
fn overlay_of(target: &Target) -> Option<Untyped<Superblock>> {
    if !target.profile.has(Features::CONTAINERS) || target.profile.has(Features::BUILDS) {
        return None;
    }
    if target.layer != Layer::NONE {
        return Some(target.outer.superblock());
    }
    Some(root_of_caller()).filter(|root| root.is_overlay())
}

/// What the overlay is bound to, and whether its image need not be enrolled.
#[inline(always)]
fn image_of(overlay: Untyped<Superblock>, target: &Target) -> (Location, bool) {
    let (image, admission) = binding(overlay).map_or((Location::NOWHERE, None), |binding| {
        let key = binding.field(|binding| &mut binding.key).get();
        let admission = binding.field(|binding| &mut binding.admission).get();
        (Location::image(key), Some(admission))
    });
    let takes_any =
        target.profile.has(Features::ANY_IMAGE) || admission == Some(Admission::ANY_IMAGE);
    // Anyone can mount an overlay of their own, with their own files in its lower layer.
    (image, takes_any && overlay.is_roots())
}

verified_once! {
    pub fn describe_in_container(target: &Target, subject: &mut Subject) -> u32 {
        let Some(overlay) = overlay_of(target) else {
            subject.profile.0 &= !Features::ANY_IMAGE.0 as u32;
            return 0;
        };
        let (image, takes_any) = image_of(overlay, target);
        subject.put_in_container(&Generation::current(), image, takes_any);
        0
    }
}

verified_once! {
    /// Asks which image the container is of, unless that is known. Says whether the caller is stopped.
    pub fn awaits_binding(target: &Target) -> u32 {
        match overlay_of(target) {
            Some(overlay) if binding(overlay).is_none() => ask(target, overlay, 0, 0, &kernel::no_digest()),
            _ => 0,
        }
    }
}

verified_once! {
    /// For a file that has no record, in drift mode: asks whether it is a copy of what an image
    /// shipped, unless that is known. Says whether the caller is stopped.
    pub fn awaits_search(target: &Target, digest: &Words) -> u32 {
        let Some(overlay) = overlay_of(target) else { return 0 };
        let (image, takes_any) = image_of(overlay, target);
        let images = if target.layer == Layer::NONE { Location::ALL_IMAGES } else { image };
        let is_hashed = digest[0] | digest[1] != 0 && !target.inode.superblock().is_internal();
        // With no image yet, this asks for that, and the file is hashed when the call starts again.
        if !takes_any || images != Location::NOWHERE && (!is_hashed || is_answered(images.0, images.1, digest) != 0) {
            return 0;
        }
        ask(target, overlay, images.0, images.1, digest)
    }
}

verified_once! {
    fn is_answered(first: u64, second: u64, digest: &Words) -> u32 {
        let content = Content { images: Location(first, second), digest: *digest };
        kernel::recent(&COPIES, &content).is_some_and(|answer| answer.get() > kernel::now()).into()
    }
}

verified_once! {
    fn ask(target: &Target, overlay: Untyped<Superblock>, first: u64, second: u64, digest: &Words) -> u32 {
        if !is_daemon_listening() {
            return 0;
        }
        // First, or the daemon could continue the caller before it is stopped.
        let task = kernel::current_task().untyped();
        let waits = may_be_stopped(task) != 0 && kernel::signal(signal::SIGSTOP);
        // A caller that is refused a copy without waiting is about to end.
        let (pid, thread) = if waits || first == Location::NOWHERE.0 {
            (task.pid(), bpf_get_current_pid_tgid() as u32)
        } else {
            (task.parent().pid(), task.parent().pid())
        };
        let question = Question {
            overlay: overlay.address(),
            content: Content { images: Location(first, second), digest: *digest },
            size: target.inode.size(),
            device: overlay.device(),
            pid,
            thread,
            profile: target.profile.number().into(),
            is_roots: overlay.is_roots().into(),
            waits: waits.into(),
        };
        let is_asked = QUESTIONS.insert(&kernel::random(), &question, BPF_NOEXIST.into()).is_ok();
        let _ = DOORBELL.output::<u32>(question.pid, 0);
        // A daemon that is leaving clears the word, and then looks for questions.
        kernel::barrier();
        if waits && !(is_asked && is_daemon_listening()) {
            kernel::signal(signal::SIGCONT);
            return 0;
        }
        waits.into()
    }
}

/// The same on every architecture that binauth runs on.
mod signal {
    pub const SIGCONT: u32 = 18;
    pub const SIGSTOP: u32 = 19;
}

#[inline(always)]
fn is_daemon_listening() -> bool {
    kernel::element(&LISTENING, 0).is_some_and(|until| until.get() > kernel::now())
}

verified_once! {
    fn may_be_stopped(task: Untyped<Task>) -> u32 {
        let (own, parents) = (task.signals(), task.parent().signals());
        // A shell would take a job that stops for one that the user has put aside.
        let is_a_job = own.terminal() != Untyped::NULL
            && own.terminal() == parents.terminal()
            && own.process_group() != parents.process_group();
        // An exec that is mapping the loader can no longer start again.
        let is_past_return = task.is_in_execve() && task.memory().arguments_end() == 0;
        (!is_a_job && !is_past_return).into()
    }
}
