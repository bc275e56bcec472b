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
    case::Finding,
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
    let Some(binding) = binding(overlay) else {
        // Anyone can mount an overlay of their own, and a volume can be one.
        let is_an_image = overlay.is_roots() && overlay == root_of_caller();
        return (
            Location::NOWHERE,
            is_an_image && target.profile.has(Features::ANY_IMAGE),
        );
    };
    let key = binding.field(|binding| &mut binding.key).get();
    let admission = binding.field(|binding| &mut binding.admission).get();
    (Location::image(key), admission == Admission::ANY_IMAGE)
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
    /// Asks which image the container is of, unless that is known. Says whether the call is to start again.
    pub fn awaits_binding(finding: &Finding) -> u32 {
        let Finding { target, digest, .. } = finding;
        match overlay_of(target) {
            Some(overlay) if binding(overlay).is_none() => ask(target, overlay, 0, 0, digest),
            _ => 0,
        }
    }
}

verified_once! {
    /// For a file that has no record, in drift mode: asks whether it is a copy of what an image
    /// shipped, unless that is known. Says whether the call is to start again.
    pub fn awaits_search(finding: &Finding) -> u32 {
        let Finding { target, digest, .. } = finding;
        let Some(overlay) = overlay_of(target) else { return 0 };
        let (image, takes_any) = image_of(overlay, target);
        let images = if target.layer == Layer::NONE { Location::ALL_IMAGES } else { image };
        // Or the compiler tests the binding's address in its place, which the verifier forbids.
        let images = Location(kernel::opaque(images.0), images.1);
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
        // Only a pending signal has a system call start again. It comes before the question, or the
        // daemon could continue the caller before it is stopped.
        if !is_daemon_listening() || is_past_return(kernel::current_task().untyped()) != 0 || !kernel::signal(signal::SIGSTOP) {
            return 0;
        }
        // `SIGCONT` takes that signal back, and the caller tries again and again.
        let is_stopped = first == Location::NOWHERE.0 && may_be_stopped(overlay) != 0 || !kernel::signal(signal::SIGCONT);
        let caller = bpf_get_current_pid_tgid();
        let question = Question {
            overlay: overlay.address(),
            content: Content { images: Location(first, second), digest: *digest },
            size: target.inode.size(),
            device: overlay.device(),
            pid: (caller >> 32) as u32,
            thread: caller as u32,
            profile: target.profile.number().into(),
            is_roots: overlay.is_roots().into(),
            is_stopped: is_stopped.into(),
        };
        let key = if is_stopped { kernel::random() } else { caller };
        let is_new = QUESTIONS.insert(&key, &question, BPF_NOEXIST.into()).is_ok();
        if is_new {
            let _ = DOORBELL.output::<u32>(question.pid, 0);
        }
        // A daemon that is leaving clears the word, and then looks for questions.
        kernel::barrier();
        if is_stopped && !(is_new && is_daemon_listening()) {
            kernel::signal(signal::SIGCONT);
        }
        1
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
    /// An exec that is mapping the loader can no longer start again.
    fn is_past_return(task: Untyped<Task>) -> u32 {
        (kernel::current_task().is_in_execve() && task.memory().arguments_end() == 0).into()
    }
}

verified_once! {
    /// Only if its parent is the runtime's. A shell would put a stopped child aside, and su would
    /// stop too.
    fn may_be_stopped(overlay: Untyped<Superblock>) -> u32 {
        let task = kernel::current_task().untyped();
        let terminal = task.signals().terminal();
        let shares_a_terminal = terminal != Untyped::NULL && terminal == task.parent().signals().terminal();
        (!shares_a_terminal && task.parent().memory().exe().dentry().superblock() != overlay).into()
    }
}
