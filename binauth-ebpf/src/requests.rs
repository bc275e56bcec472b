//! Answers the daemon. See [`binauth_common::request`].

use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_get_current_uid_gid};
use binauth_common::{
    event::Hook,
    location::Location,
    profile::Profile,
    request::{Answer, LOAN_NANOSECONDS, Op, Request},
    rules::Trust,
};

use crate::{
    cache,
    case::Case,
    images,
    install::authorship,
    kernel::{self, File, Shared, Typed, Untyped, verified_once},
    maps::REQUESTS,
    policy,
};

/// The request of this thread. A killed daemon can leave one behind, so only root's count.
#[inline(always)]
fn pending() -> Option<Shared<Request>> {
    let is_root = bpf_get_current_uid_gid() as u32 == 0;
    kernel::value(&REQUESTS, &(bpf_get_current_pid_tgid() as u32)).filter(|_| is_root)
}

impl Shared<Request> {
    #[inline(always)]
    fn op(self) -> Op {
        self.field(|request| &mut request.op).get()
    }

    #[inline(always)]
    fn is_for_us(self) -> bool {
        self.field(|request| &mut request.instance).get()
            == kernel::instance(|instance| &instance.id)
    }

    #[inline(always)]
    fn answer(self, answer: Answer) {
        self.field(|request| &mut request.answer).set(answer);
    }
}

/// Whether the refusal at hand is the canary's.
#[inline(always)]
pub fn claim_canary() -> bool {
    let Some(request) = pending().filter(|request| request.op() == Op::CANARY) else {
        return false;
    };
    if request.is_for_us() {
        request.answer(Answer::DONE);
    }
    true
}

#[inline(never)]
pub fn serve(file: Typed<File>) {
    let Some(request) = pending().filter(|request| request.is_for_us()) else {
        return;
    };
    // First, while the stack is still shallow.
    let may_have_entry =
        matches!(request.op(), Op::BEGIN | Op::GUARD) && is_plausible(file.untyped()) != 0;
    match request.op() {
        Op::DESCRIBE => {
            describe(request, file.untyped());
            request.answer(Answer::DONE);
        }
        Op::AUTHORSHIP | Op::ATTRIBUTE => request.answer(tell_authorship(request, file.untyped())),
        _ => answer(request, file, may_have_entry),
    }
}

#[inline(never)]
fn tell_authorship(request: Shared<Request>, file: Untyped<File>) -> Answer {
    let beneath = Case::open_in(file, Hook::Mmap, Profile(0), |case| {
        case.finding.target.inode
    });
    let Some(inode) = beneath else {
        return Answer::DECLINED;
    };
    let is_attributed = request.op() == Op::ATTRIBUTE;
    if is_attributed {
        let installer = request.field(|request| &mut request.version).get();
        authorship::claim(inode, installer as u32, 0);
    }
    let Some(written) = authorship::find(inode) else {
        return Answer::DECLINED;
    };
    if is_attributed {
        written.inherited().set(0);
    }
    let has_writer = inode.writers() > 0;
    if has_writer {
        // It has yet to be enrolled, and must count from the moment that it is closed.
        written.time().set(kernel::now());
    }
    let rest = u64::from(written.is_disturbed().get()) << 32 | u64::from(written.installer().get());
    request.field(|request| &mut request.digest).set([
        written.time().get(),
        written.inherited().get(),
        rest,
        0,
    ]);
    if has_writer {
        Answer::BUSY
    } else {
        Answer::DONE
    }
}

#[inline(never)]
fn answer(request: Shared<Request>, file: Typed<File>, may_have_entry: bool) {
    let version = request.field(|request| &mut request.version);
    let shared_digest = request.field(|request| &mut request.digest);
    let mut digest = shared_digest.get();
    let answer = match request.op() {
        Op::HASH if kernel::sha256(file, &mut digest) => Answer::DONE,
        Op::IDENTIFY => {
            version.set(file.untyped().inode().identity());
            Answer::DONE
        }
        Op::WATCH_IMAGE => {
            let (device, own_writers) = (version.get() as u32, (version.get() >> 32) as u32);
            match images::watch_image(file.untyped().inode(), device, own_writers) {
                0 => Answer::DECLINED,
                _ => Answer::DONE,
            }
        }
        Op::CHECK_BACKING if leads_back(file.untyped()) != 0 => Answer::DONE,
        Op::FINISH => cache::find(file.untyped().inode()).map_or(Answer::DECLINED, |entry| {
            entry.lent_until().set(0);
            if entry.version().get() != version.get() {
                return Answer::STALE;
            }
            entry.store_digest(version.get(), &digest);
            Answer::DONE
        }),
        op if may_have_entry => match cache::find_or_insert(file.untyped().inode()) {
            None => Answer::DECLINED,
            Some(entry) if op == Op::GUARD => {
                entry.guarded().set(1);
                Answer::DONE
            }
            Some(entry) => {
                version.set(entry.version().get());
                kernel::barrier();
                if entry.load_digest(version.get(), &mut digest) {
                    Answer::DONE
                } else if file.untyped().inode().writers() > 0 {
                    Answer::BUSY
                } else {
                    entry
                        .lent_until()
                        .set(kernel::now().wrapping_add(LOAN_NANOSECONDS));
                    Answer::STALE
                }
            }
        },
        _ => Answer::DECLINED,
    };
    shared_digest.set(digest);
    request.answer(answer);
}

#[inline(never)]
fn describe(request: Shared<Request>, file: Untyped<File>) {
    Case::open_in(file, Hook::Mmap, Profile(0), |case| {
        case.describe(file);
        let word = u64::from(case.subject.trust.0) << 32 | u64::from(case.subject.layer.0);
        request.field(|request| &mut request.version).set(word);
        let Location(first, second) = case.subject.location;
        request
            .field(|request| &mut request.digest)
            .set([first, second, 0, 0]);
    });
}

verified_once! {
    /// An overlay is taken for what it seems, and so declined: the daemon's reads follow a copy-up.
    fn is_plausible(file: Untyped<File>) -> u32 {
        let is_plausible = Case::open_plain(file, Hook::Mmap, Profile(0), |case| {
            case.describe(Untyped::NULL);
            policy::screen(&case.subject).is_ok() && case.subject.trust != Trust::VOLATILE
        });
        (is_plausible == Some(true)).into()
    }
}

verified_once! {
    fn leads_back(file: Untyped<File>) -> u32 {
        (file.real().dentry_as_opened() == file.dentry()).into()
    }
}
