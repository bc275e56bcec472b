//! A `[profile.NAME]` table as the administrator writes it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{CgroupPattern, Mode, UnitPattern};
use crate::config::AbsolutePath;

/// A profile's name. It is part of a cgroup's name and of metric labels, so it is plain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Name(String);

impl Name {
    pub(crate) const HOST: &str = "host";

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn host() -> Self {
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
pub(crate) struct Settings {
    pub(crate) cgroups: Vec<CgroupPattern>,
    pub(crate) except: Vec<CgroupPattern>,
    pub(crate) units: Vec<UnitPattern>,
    /// With `groups`: who may enter through `binauth run`, besides root.
    pub(crate) users: Vec<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) mode: Option<Mode>,
    pub(crate) containers: bool,
    pub(crate) roles: Vec<String>,
    pub(crate) any_location: bool,
    pub(crate) workspaces: Vec<AbsolutePath>,
    pub(crate) script_directories: Vec<AbsolutePath>,
    // Where these are not given, the host's hold.
    pub(crate) scripts: Option<Scripts>,
    pub(crate) memory: Option<Memory>,
    pub(crate) kernel: Option<Kernel>,
    pub(crate) bpf: Option<Bpf>,
    pub(crate) raw_memory: Option<RawMemory>,
    pub(crate) audit: Option<Vec<Door>>,
    pub(crate) sealed: bool,
}

macro_rules! choices {
    ($($(#[$meta:meta])* $name:ident { $($variant:ident),+ })+) => {
        $($(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub(crate) enum $name {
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
}

/// A setting, by its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Door {
    Scripts,
    Memory,
    Kernel,
    Bpf,
    RawMemory,
    Sealed,
}

/// The settings that a profile has after inheritance, as `status` shows them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Doors {
    pub(crate) scripts: Scripts,
    pub(crate) memory: Memory,
    pub(crate) kernel: Kernel,
    pub(crate) bpf: Bpf,
    pub(crate) raw_memory: RawMemory,
    /// Those that only report.
    pub(crate) audit: Vec<Door>,
}

impl Doors {
    pub(super) fn of(own: &Settings, host: &Settings) -> Self {
        let mut audit = own.audit.clone().unwrap_or_default();
        // A setting that the host is trying out is on trial wherever it is inherited.
        let inherited = (host.audit.iter().flatten()).filter(|door| match door {
            Door::Scripts => own.scripts.is_none(),
            Door::Memory => own.memory.is_none(),
            Door::Kernel => own.kernel.is_none(),
            Door::Bpf => own.bpf.is_none(),
            Door::RawMemory => own.raw_memory.is_none(),
            Door::Sealed => false,
        });
        audit.extend(Vec::from_iter(
            inherited.filter(|door| !audit.contains(door)),
        ));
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
    pub(crate) fn each(&self) -> [(Door, &'static str, bool); 5] {
        [
            (
                Door::Scripts,
                "scripts=interpreters",
                self.scripts == Scripts::Interpreters,
            ),
            (
                Door::Memory,
                "memory=no-new-code",
                self.memory == Memory::NoNewCode,
            ),
            (
                Door::Kernel,
                "kernel=enrolled",
                self.kernel == Kernel::Enrolled,
            ),
            (Door::Bpf, "bpf=listed", self.bpf == Bpf::Listed),
            (
                Door::RawMemory,
                "raw_memory=closed",
                self.raw_memory == RawMemory::Closed,
            ),
        ]
    }
}
