//! The verdict, as a pure function of a file's facts and the rules. The BPF programs, `explain`
//! and the lock-out check all call it.

use crate::{
    Words,
    location::Location,
    named_enum,
    profile::{Features, Profile},
    rules::{Audience, Grant, Place, Privileges, Trust},
    steps,
};

named_enum! {
    /// Why a file may or may not run. Codes cross the kernel boundary: add variants at the end.
    Reason {
        Enrolled = "enrolled",
        NotEnrolled = "not-enrolled",
        Modified = "modified",
        /// Only user space says this: the kernel does not hash a file at an unknown location.
        WrongLocation = "wrong-location",
        Revoked = "revoked",
        OpenForWrite = "open-for-write",
        UntrustedFilesystem = "untrusted-filesystem",
        AnonymousCode = "anonymous-code",
        GainedPrivilege = "gained-privilege",
        /// The hook could not get a digest that is known to be fresh.
        DigestUnavailable = "digest-unavailable",
        CacheFull = "cache-full",
        /// A write to authenticated code that some process has open.
        InUse = "in-use",
        WrongUser = "wrong-user",
        WrongProfile = "wrong-profile",
        ExecutableStack = "executable-stack",
        /// A way to change the code of a running process.
        CodeInjection = "code-injection",
        /// A way to change or read the running kernel.
        KernelAccess = "kernel-access",
        Sealed = "sealed",
        /// The running kernel has changed, or takes no more code because it has.
        KernelModified = "kernel-modified",
    }
}

/// How far below a directory its rule reaches.
pub const MAX_LEVELS_BELOW: usize = 40;

/// The rules of one policy generation.
pub trait Rules {
    fn place(&self, location: Location) -> Option<Place>;
    fn has(&self, location: Location, digest: &Words, grant: Grant) -> bool;
    /// Whether [`Grant::capability`] holds for every bit of `mask`.
    fn has_capabilities(&self, location: Location, digest: &Words, mask: u64) -> bool;
    /// Whether [`Audience::Group`] holds in `profile` for one of the caller's groups.
    fn has_a_group(&self, location: Location, digest: &Words, profile: u8) -> bool;
    /// Must give [`standing`]. BPF calls it through a function that is verified once.
    fn standing(&self, location: Location, digest: &Words, file: &Subject) -> Standing;
}

/// Where on an overlay a file's content lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Layer(pub u8);

impl Layer {
    /// Not on an overlay.
    pub const NONE: Self = Self(0);
    pub const LOWER: Self = Self(1);
    /// In the writable layer.
    pub const UPPER: Self = Self(2);
    /// Opened in a lower layer and copied up since: reading and mapping give different bytes.
    pub const SPLIT: Self = Self(3);
    /// In the writable layer, over a lower file of its size, as after `chown`. Only a [`Subject`]
    /// tells it from [`Self::UPPER`].
    pub const COPIED_UP: Self = Self(4);
}

/// What is known of a file, and of who asks for it, without reading it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Subject {
    pub location: Location,
    /// Its location within an image, if it is on an overlay and the profile is for containers.
    pub in_image: Location,
    pub size: u64,
    pub trust: Trust,
    pub profile: Profile,
    /// The real user ID.
    pub uid: u32,
    pub layer: Layer,
    pub is_deleted: bool,
    /// It is a program, in a profile with roles. Libraries need no role.
    pub needs_role: bool,
    /// An installer wrote it, and the caller may run that installer's files; or an image shipped it,
    /// and the profile takes any image.
    pub needs_no_record: bool,
}

impl Subject {
    pub const UNKNOWN: Self = Self {
        location: Location::NOWHERE,
        in_image: Location::NOWHERE,
        size: 0,
        trust: Trust::NONE,
        is_deleted: false,
        layer: Layer::NONE,
        profile: Profile(0),
        uid: 0,
        needs_role: false,
        needs_no_record: false,
    };

    /// A container can put nothing into a lower layer, nor give its own files a lower one.
    #[inline(always)]
    fn is_from_image(&self) -> bool {
        matches!(self.layer, Layer::LOWER | Layer::COPIED_UP)
            && self.profile.has(Features::CONTAINERS)
    }

    /// Whether `images = "any"` covers the file, if root made its overlay.
    #[inline(always)]
    pub fn is_of_any_image(&self) -> bool {
        self.layer == Layer::LOWER && self.profile.has(Features::ANY_IMAGE)
    }
}

/// What the rules of one location say of a content and a caller. Better is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Standing(pub u32);

impl Standing {
    pub const ABSENT: Self = Self(0);
    pub const WRONG_PROFILE: Self = Self(1);
    pub const WRONG_USER: Self = Self(2);
    /// Allowed to this process: through one of its groups, or as an installer.
    pub const TO_PROCESS: Self = Self(3);
    /// Allowed to this user in this profile.
    pub const PERSONAL: Self = Self(4);
    /// Allowed to all who need no role.
    pub const UNIVERSAL: Self = Self(5);

    #[inline(always)]
    fn allows(self) -> bool {
        self.0 >= Self::TO_PROCESS.0
    }
}

/// The rule that allowed a file, small enough for a BPF function to return.
#[derive(Clone, Copy, Debug)]
pub struct Pass(pub u32);

impl Pass {
    const IN_IMAGE: u32 = 1 << 8;
    const IN_PLACE: u32 = 2 << 8;
    const ANYWHERE: u32 = 3 << 8;
    const ROAMING: u32 = 4 << 8;
    const NO_RULE: u32 = 5 << 8;
    const SHIPPED: Self = Self(Self::NO_RULE | Standing::PERSONAL.0);
    const INSTALLED: Self = Self(Self::NO_RULE | Standing::TO_PROCESS.0);

    /// Without one, nothing limits the file's privileges.
    #[inline(always)]
    pub fn has_rule(self) -> bool {
        self.0 < Self::NO_RULE
    }

    #[inline(always)]
    pub fn standing(self) -> Standing {
        Standing(self.0 & 0xff)
    }

    #[inline(always)]
    pub fn location(self, file: &Subject) -> Location {
        match self.0 & !0xff {
            Self::IN_IMAGE => file.in_image,
            Self::IN_PLACE => file.location,
            Self::ANYWHERE => Location::ANYWHERE,
            _ => Location::ROAMING,
        }
    }
}

/// Refuses what no digest could save, so that only plausible files are ever hashed.
#[inline(always)]
pub fn screen(rules: &impl Rules, file: &Subject) -> Result<(), Reason> {
    match file.trust {
        Trust::NONE => return Err(Reason::UntrustedFilesystem),
        Trust::ANONYMOUS => return Err(Reason::AnonymousCode),
        _ if file.layer == Layer::SPLIT => return Err(Reason::Modified),
        _ => {}
    }
    let admits = |location| {
        rules
            .place(location)
            .is_some_and(|place| place.admits(file.size))
    };
    if file.needs_no_record
        || admits(file.location)
        || file.is_from_image() && admits(file.in_image)
        || admits(Location::sized(file.size))
        || admits(Location::ANY_SIZE)
        || file.profile.has(Features::ANY_LOCATION) && admits(Location::roaming_sized(file.size))
    {
        Ok(())
    } else {
        Err(mismatch(rules, file))
    }
}

/// Judges a file that passed [`screen`].
#[inline(always)]
pub fn judge(rules: &impl Rules, file: &Subject, digest: &Words) -> Result<Pass, Reason> {
    if rules.has(Location::ANYWHERE, digest, Grant::BANNED) {
        return Err(Reason::Revoked);
    }
    let mut closest = Standing::ABSENT;
    for step in steps(4) {
        let (rule, applies) = match step {
            0 => (Pass::IN_IMAGE, file.is_from_image()),
            1 => (Pass::IN_PLACE, true),
            2 => (Pass::ANYWHERE, true),
            _ => (Pass::ROAMING, file.profile.has(Features::ANY_LOCATION)),
        };
        if !applies {
            continue;
        }
        let standing = rules.standing(Pass(rule).location(file), digest, file);
        if standing.allows() {
            // The first and the last hold only in some profiles.
            let best = match rule {
                Pass::IN_IMAGE | Pass::ROAMING => Standing::PERSONAL,
                _ => Standing::UNIVERSAL,
            };
            return Ok(Pass(rule | standing.0.min(best.0)));
        }
        closest = Standing(closest.0.max(standing.0));
    }
    match closest {
        _ if file.needs_no_record && file.is_of_any_image() => Ok(Pass::SHIPPED),
        _ if file.needs_no_record => Ok(Pass::INSTALLED),
        Standing::WRONG_USER => Err(Reason::WrongUser),
        Standing::WRONG_PROFILE => Err(Reason::WrongProfile),
        _ => Err(mismatch(rules, file)),
    }
}

#[inline(always)]
pub fn standing(
    rules: &impl Rules,
    location: Location,
    digest: &Words,
    file: &Subject,
) -> Standing {
    let has = |grant| rules.has(location, digest, grant);
    let is_copy = file.is_deleted || file.layer == Layer::LOWER;
    macro_rules! runs {
        ($($form:ident)?) => {
            has(Grant::RUN$(.$form())?)
                || has(Grant::RUN_UNCHECKED$(.$form())?)
                || file.is_deleted && has(Grant::RUN_DELETED$(.$form())?)
                || is_copy && has(Grant::RUN_COPY$(.$form())?)
        };
    }
    let is_open = runs!();
    if is_open && !file.needs_role {
        return Standing::UNIVERSAL;
    }
    if !(is_open || runs!(limited)) {
        return Standing::ABSENT;
    }
    let own = admission(rules, location, digest, file.profile.number(), file.uid);
    if own.allows() || file.needs_role {
        return own;
    }
    let general = admission(rules, location, digest, Grant::ANY_PROFILE, file.uid);
    Standing(own.0.max(general.0))
}

#[inline(always)]
fn admission(
    rules: &impl Rules,
    location: Location,
    digest: &Words,
    profile: u8,
    uid: u32,
) -> Standing {
    let has = |audience| rules.has(location, digest, Grant::audience(profile, audience));
    if has(Audience::Anyone) || has(Audience::User(uid)) {
        Standing::PERSONAL
    } else if !has(Audience::Someone) {
        Standing::WRONG_PROFILE
    } else if rules.has_a_group(location, digest, profile) {
        Standing::TO_PROCESS
    } else {
        Standing::WRONG_USER
    }
}

/// Judges the privileges of a file that [`judge`] allowed by the rule at `location`.
#[inline(always)]
pub fn judge_privileges(
    rules: &impl Rules,
    location: Location,
    digest: &Words,
    privileges: &Privileges,
) -> Result<(), Reason> {
    let has = |grant| rules.has(location, digest, grant);
    let allowed = has(Grant::RUN_UNCHECKED)
        || has(Grant::RUN_UNCHECKED.limited())
        || privileges
            .set_user
            .is_none_or(|uid| has(Grant::set_user(uid)))
            && privileges
                .set_group
                .is_none_or(|gid| has(Grant::set_group(gid)))
            && rules.has_capabilities(location, digest, privileges.capabilities);
    if allowed {
        Ok(())
    } else {
        Err(Reason::GainedPrivilege)
    }
}

#[inline(always)]
fn mismatch(rules: &impl Rules, file: &Subject) -> Reason {
    if rules.place(file.location).is_some() || rules.place(file.in_image).is_some() {
        Reason::Modified
    } else {
        Reason::NotEnrolled
    }
}
