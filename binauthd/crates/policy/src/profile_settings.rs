//! A `[profile.NAME]` table as the administrator writes it.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{AbsolutePath, CgroupPattern, Login, Mode, UnitPattern, Workspace};

/// A profile's name. It is part of a cgroup's name and of metric labels, so it is plain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    pub const HOST: &str = "host";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn host() -> Self {
        Self(Self::HOST.into())
    }
}

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        if (1..=64).contains(&name.len()) && name.bytes().all(is_plain) {
            Ok(Self(name))
        } else {
            Err("a profile's name is 1 to 64 lower-case letters, digits, `-` or `_`")
        }
    }
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub cgroups: Vec<CgroupPattern>,
    pub except: Vec<CgroupPattern>,
    pub units: Vec<UnitPattern>,
    pub logins: Vec<Login>,
    /// These users and `groups` may enter the profile through `binauth run`, as may root.
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub mode: Option<Mode>,
    pub containers: bool,
    pub images: Option<Images>,
    /// In place of `images`, for the pods of these Kubernetes namespaces.
    pub namespaces: BTreeMap<String, Images>,
    pub rootless: bool,
    pub builds: bool,
    pub roles: Vec<String>,
    pub any_location: bool,
    pub installs: bool,
    pub workspaces: Vec<Workspace>,
    pub script_directories: Vec<AbsolutePath>,
    // Each of these that is absent is inherited from the host's profile.
    pub scripts: Option<Scripts>,
    pub memory: Option<Memory>,
    pub kernel: Option<Kernel>,
    pub bpf: Option<Bpf>,
    pub raw_memory: Option<RawMemory>,
    pub audit: Option<Vec<Protection>>,
    pub log: Option<Log>,
    pub sealed: bool,
}

impl Settings {
    /// Which images run in this namespace, or outside Kubernetes.
    pub fn images_in(&self, namespace: Option<&str>) -> Images {
        let own = namespace.and_then(|namespace| self.namespaces.get(namespace));
        own.copied().or(self.images).unwrap_or(Images::Enrolled)
    }

    /// Every value that `images_in` can have.
    pub fn image_modes(&self) -> impl Iterator<Item = Images> {
        self.namespaces
            .values()
            .copied()
            .chain([self.images_in(None)])
    }
}

macro_rules! choices {
    ($($(#[$meta:meta])* $name:ident { $($variant:ident),+ })+) => {
        $($(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            $($variant),+
        })+
    };
}

choices! {
    Scripts { Shebang, Interpreters }
    Memory { Open, NoNewCode }
    Kernel { Open, Enrolled }
    Bpf { Open, Listed }
    RawMemory { Open, Closed }
    Log { Refusals, Runs }
    Images { Enrolled, Signed, Any }
}

/// A hardening setting, named as its key in the configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protection {
    Scripts,
    Memory,
    Kernel,
    Bpf,
    RawMemory,
    Sealed,
}

/// The settings that a profile has after inheritance, as `status` shows them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Protections {
    pub scripts: Scripts,
    pub memory: Memory,
    pub kernel: Kernel,
    pub bpf: Bpf,
    pub raw_memory: RawMemory,
    /// The protections that only report what they would refuse.
    pub audit: Vec<Protection>,
}

impl Protections {
    pub(crate) fn of(own: &Settings, host: &Settings) -> Self {
        let mut audit = own.audit.clone().unwrap_or_default();
        // A setting that the host is trying out is on trial wherever it is inherited.
        let inherited = host
            .audit
            .iter()
            .flatten()
            .filter(|protection| match protection {
                Protection::Scripts => own.scripts.is_none(),
                Protection::Memory => own.memory.is_none(),
                Protection::Kernel => own.kernel.is_none(),
                Protection::Bpf => own.bpf.is_none(),
                Protection::RawMemory => own.raw_memory.is_none(),
                Protection::Sealed => false,
            });
        audit.extend(
            inherited
                .filter(|protection| !audit.contains(protection))
                .collect::<Vec<_>>(),
        );
        Self {
            scripts: own.scripts.or(host.scripts).unwrap_or(Scripts::Shebang),
            memory: own.memory.or(host.memory).unwrap_or(Memory::Open),
            kernel: own.kernel.or(host.kernel).unwrap_or(Kernel::Enrolled),
            bpf: own.bpf.or(host.bpf).unwrap_or(Bpf::Open),
            raw_memory: own
                .raw_memory
                .or(host.raw_memory)
                .unwrap_or(RawMemory::Open),
            audit,
        }
    }

    /// Each setting's key, its strict value, and whether it has that value.
    pub fn each(&self) -> [(Protection, &'static str, bool); 5] {
        [
            (
                Protection::Scripts,
                "scripts=interpreters",
                self.scripts == Scripts::Interpreters,
            ),
            (
                Protection::Memory,
                "memory=no-new-code",
                self.memory == Memory::NoNewCode,
            ),
            (
                Protection::Kernel,
                "kernel=enrolled",
                self.kernel == Kernel::Enrolled,
            ),
            (Protection::Bpf, "bpf=listed", self.bpf == Bpf::Listed),
            (
                Protection::RawMemory,
                "raw_memory=closed",
                self.raw_memory == RawMemory::Closed,
            ),
        ]
    }
}
