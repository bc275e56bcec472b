//! Which profile a process is under. The cgroup's names decide, so a new container or unit has its
//! profile from its first instruction, with no help from the daemon. Failing those, its user does.

use binauth_common::profile::{Features, MAX_CGROUP_LEVELS, Pattern, Profile};

use crate::{
    kernel::{self, Cgroup, Cred, Task, Untyped, verified_once},
    maps::{BINDINGS, BOUND, RECENT},
};

const MAX_NAME: u32 = 256;

#[inline(always)]
fn host() -> Profile {
    Profile(kernel::instance(|instance| &instance.host_profile) as u32)
}

#[inline(always)]
pub fn current() -> Profile {
    if !kernel::has(Features::BINDINGS) {
        return host();
    }
    let id = kernel::cgroup_id();
    let of_cgroup = match kernel::element(&BOUND, id as u32 % RECENT).map(|word| word.get()) {
        Some(word) if word >> Profile::BITS == id => word as u32 % (1 << Profile::BITS),
        _ => bind_cgroup(kernel::current_task().untyped()),
    };
    or_of_user(of_cgroup, Untyped::NULL)
}

#[inline(always)]
pub fn of(task: Untyped<Task>) -> Profile {
    if kernel::has(Features::BINDINGS) {
        or_of_user(bind_cgroup(task), task)
    } else {
        host()
    }
}

/// A null task stands for the caller, which spares the stack a word.
#[inline(always)]
fn or_of_user(of_cgroup: u32, task: Untyped<Task>) -> Profile {
    if kernel::has(Features::LOGINS.union(Features::ROOTLESS)) && Profile(of_cgroup).number() == 0 {
        Profile(bind_user(task))
    } else {
        Profile(of_cgroup)
    }
}

#[repr(C)]
struct Membership {
    cred: Untyped<Cred>,
    profile: u64,
}

verified_once! {
    fn bind_user(task: Untyped<Task>) -> u32 {
        let task = if task == Untyped::NULL { kernel::current_task().untyped() } else { task };
        let of_login = if kernel::has(Features::LOGINS) { bind_login(task) } else { host().0 };
        // A rootless container must be no way out of a profile with roles.
        if kernel::has(Features::ROOTLESS)
            && !Profile(of_login).has(Features::ROLES)
            && let root = task.directories().root().superblock()
            && root.is_overlay()
            && !root.is_roots()
            && let Some(profile) = kernel::value(&BINDINGS, &{ Pattern::ROOTLESS })
        {
            return profile.get().0;
        }
        of_login
    }
}

/// sshd, login and cron set the login user. It counts for as long as the process is that user.
#[inline(always)]
fn bind_login(task: Untyped<Task>) -> u32 {
    let (cred, uid) = (task.cred(), task.cred().uid());
    if uid == 0 || task.login_uid() != uid {
        return host().0;
    }
    if let Some(profile) = kernel::value(&BINDINGS, &Pattern::of_user(uid)) {
        return profile.get().0;
    }
    let mut membership = Membership {
        cred,
        profile: host().0.into(),
    };
    let count = cred.groups().count().wrapping_add(1);
    kernel::repeat(count, &mut membership, try_group);
    membership.profile as u32
}

verified_once! {
    fn try_group(membership: &mut Membership, index: u32) -> u32 {
        let pattern = Pattern::of_group(membership.cred.group(index));
        let Some(profile) = kernel::value(&BINDINGS, &pattern) else { return kernel::CONTINUE };
        membership.profile = profile.get().0.into();
        kernel::STOP
    }
}

#[repr(C)]
struct Descent {
    cgroup: Untyped<Cgroup>,
    name: Untyped<u8>,
    /// The path and the last name, so far.
    path: Pattern,
    last_name: Pattern,
    extension: Pattern,
    /// That of the level above, and the best match at this level.
    profile: Profile,
    matched: Profile,
}

verified_once! {
    /// The innermost match wins, except that nothing inside a container counts.
    fn bind_cgroup(task: Untyped<Task>) -> u32 {
        let cgroup = task.cgroups().unified();
        let mut descent = Descent {
            cgroup,
            name: cgroup.node().name(),
            path: Pattern::EMPTY,
            last_name: Pattern::EMPTY,
            extension: Pattern::EMPTY,
            profile: host(),
            matched: Profile::OF_PARENT,
        };
        let levels = cgroup.level().min(MAX_CGROUP_LEVELS);
        kernel::repeat(levels, &mut descent, descend);
        // IDs are never reused, and a cgroup cannot be renamed.
        let id = cgroup.node().id();
        if let Some(word) = kernel::element(&BOUND, id as u32 % RECENT) {
            word.set(id << Profile::BITS | u64::from(descent.profile.0));
        }
        descent.profile.0
    }
}

verified_once! {
    fn descend(descent: &mut Descent, above: u32) -> u32 {
        let parent = descent.cgroup.ancestor(above).node();
        let node = descent.cgroup.ancestor(above.wrapping_add(1)).node();
        descent.name = node.name();
        descent.path = descent.path.then(b'/');
        (descent.last_name, descent.extension) = (Pattern::EMPTY, Pattern::EMPTY);
        descent.matched = Profile::OF_PARENT;
        // The helper takes only what is on the stack.
        let state = &mut &mut *descent;
        kernel::repeat(MAX_NAME, state, |descent, index| find_extension(descent, index));
        kernel::repeat(MAX_NAME, state, |descent, index| match_start(descent, index));
        // A user can give any name to a cgroup in a subtree of their own.
        let root_named_it = node.owner() == 0 || parent.owner() == 0 && parent.mode() & 0o022 == 0;
        if root_named_it && descent.matched != Profile::OF_PARENT {
            descent.profile = descent.matched;
            if descent.profile.has(Features::CONTAINERS) {
                return kernel::STOP;
            }
        }
        kernel::CONTINUE
    }
}

verified_once! {
    fn find_extension(descent: &mut Descent, index: u32) -> u32 {
        descent.extension = match descent.name.byte(index) {
            0 => return kernel::STOP,
            b'.' => Pattern::EMPTY.then(b'.'),
            byte => descent.extension.then(byte),
        };
        kernel::CONTINUE
    }
}

verified_once! {
    /// Tries the patterns that spell out the first `index` bytes. Later ones say more, and win.
    fn match_start(descent: &mut Descent, index: u32) -> u32 {
        let Descent { path, last_name, extension, .. } = *descent;
        let mut try_pattern = |pattern: Pattern| {
            if let Some(profile) = kernel::value(&BINDINGS, &pattern) {
                descent.matched = profile.get();
            }
        };
        try_pattern(last_name.then_anything(Pattern::EMPTY));
        try_pattern(last_name.then_anything(extension));
        try_pattern(path.then_anything(Pattern::EMPTY));
        try_pattern(path.then_anything(extension));
        let byte = descent.name.byte(index);
        if byte == 0 {
            try_pattern(last_name);
            try_pattern(path);
            return kernel::STOP;
        }
        (descent.path, descent.last_name) = (path.then(byte), last_name.then(byte));
        kernel::CONTINUE
    }
}
