//! The verdict, as a pure function of a file's facts and the rules. The BPF programs, `explain`
//! and the lock-out check all call it.

use crate::{
    Words,
    location::Location,
    named_enum,
    profile::{Features, Profile},
    rules::{Audience, Grant, NO_DIGEST, Place, Privileges, Trust},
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
        ImageNotEnrolled = "image-not-enrolled",
        /// Only user space says this, of an image that a signature could have enrolled.
        ImageUnsigned = "image-unsigned",
    }
}

/// How far below a directory its rule reaches.
pub const MAX_LEVELS_BELOW: usize = 40;

/// The rules of one policy generation.
pub trait Rules {
    fn place(&self, location: Location) -> Option<Place>;
    fn has(&self, location: Location, digest: &Words, grant: Grant) -> bool;
    /// For a rule that is about no content.
    fn has_of_place(&self, location: Location, grant: Grant) -> bool {
        self.has(location, &NO_DIGEST, grant)
    }
    /// Whether [`Grant::capability`] holds for every bit of `mask`.
    fn has_capabilities(&self, location: Location, digest: &Words, mask: u64) -> bool;
    /// Whether [`Audience::Group`] holds in `profile` for one of the caller's groups.
    fn has_a_group(&self, location: Location, digest: &Words, profile: u8) -> bool;
    /// Whether these images, which need not be enrolled, are known to have shipped this content.
    fn have_shipped(&self, images: Location, digest: &Words) -> bool;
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
    /// On a container's overlay, the [`Location::image`] that the daemon has bound that to, if any.
    pub location: Location,
    /// On a container's overlay, its path there. On a volume of a container that may run anything,
    /// [`Location::ALL_IMAGES`].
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
    /// and the profile takes any image; or it is part of a build.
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

    /// Whether `images = "any"` or `builds` covers the file, whatever it holds.
    #[inline(always)]
    pub fn is_of_any_image(&self) -> bool {
        self.layer == Layer::LOWER && self.profile.has(Features::ANY_IMAGE)
            || self.profile.has(Features::BUILDS)
    }

    /// The images whose code runs here even as a copy, or [`Location::NOWHERE`].
    #[inline(always)]
    pub fn images(&self) -> Location {
        if self.location.is_an_image() {
            self.location
        } else if self.in_image == Location::ALL_IMAGES {
            self.in_image
        } else {
            Location::NOWHERE
        }
    }

    /// Completes the description of a file that a container asks for. `image` is what its overlay is
    /// bound to, and `takes_any` says that the image need not be enrolled.
    #[inline(always)]
    pub fn put_in_container(&mut self, rules: &impl Rules, image: Location, takes_any: bool) {
        let drift = Features::ANY_IMAGE.0 as u32;
        self.profile.0 = self.profile.0 & !drift | if takes_any { drift } else { 0 };
        if self.layer != Layer::NONE {
            self.location = image;
        } else if self.trust != Trust::SEALED && (takes_any || !is_unenrolled(rules, image)) {
            self.in_image = Location::ALL_IMAGES;
        }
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
    const COPIED: Self = Self::INSTALLED;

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
        || file.images() != Location::NOWHERE && file.size <= Place::MAX_UNKNOWN_SIZE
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
    let is_on_a_volume = file.in_image == Location::ALL_IMAGES;
    let mut closest = Standing::ABSENT;
    for step in steps(4) {
        let (rule, applies) = match step {
            // Until its overlay is bound, a container has the files of all images, at their paths.
            0 => (
                Pass::IN_IMAGE,
                is_on_a_volume || file.is_from_image() && !file.location.is_an_image(),
            ),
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
                // Other containers may have this volume too.
                Pass::IN_IMAGE if is_on_a_volume => Standing::TO_PROCESS,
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
        _ if file.profile.has(Features::ANY_IMAGE) && rules.have_shipped(file.images(), digest) => {
            Ok(Pass::COPIED)
        }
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
fn is_unenrolled(rules: &impl Rules, image: Location) -> bool {
    image.is_an_image() && !rules.has_of_place(image, Grant::ENROLLED_IMAGE)
}

#[inline(always)]
fn mismatch(rules: &impl Rules, file: &Subject) -> Reason {
    if !file.profile.has(Features::ANY_IMAGE) && is_unenrolled(rules, file.location) {
        Reason::ImageNotEnrolled
    } else if rules.place(file.location).is_some() || rules.place(file.in_image).is_some() {
        Reason::Modified
    } else {
        Reason::NotEnrolled
    }
}
