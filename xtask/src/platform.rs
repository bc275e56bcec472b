//! The table of platforms that binauth is tested on.

use std::fmt;

use clap::{ValueEnum, builder::PossibleValue};

use crate::arch::Arch::{self, Amd64, Arm64};
use Flavour::{Cloud, CloudWithoutModules, Generic};
use Release::{Bookworm, Testing, Trixie};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Release {
    Bookworm,
    Trixie,
    Testing,
}

impl Release {
    /// Its name in Debian's archive.
    pub fn suite(self) -> &'static str {
        match self {
            Bookworm => "bookworm",
            Trixie => "trixie",
            Testing => "testing",
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Bookworm => "Debian 12",
            Trixie => "Debian 13",
            Testing => "Debian testing",
        })
    }
}

/// A platform without its kernel. Platforms that share one share their disks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct System {
    pub release: Release,
    pub arch: Arch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Platform {
    name: &'static str,
    pub system: System,
    /// The kernel's first two numbers. Without them, the newest kernel that the release offers.
    pub series: Option<&'static str>,
    pub flavour: Flavour,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flavour {
    Generic,
    /// Debian's kernel for virtual machines. It has NVMe and ext4 built in, and lacks 9p.
    Cloud,
    /// For a superseded series, of which Debian's archive keeps the image but not the modules.
    CloudWithoutModules,
}

const fn row(
    name: &'static str,
    release: Release,
    arch: Arch,
    series: Option<&'static str>,
) -> Platform {
    Platform {
        name,
        system: System { release, arch },
        series,
        flavour: Generic,
    }
}

impl Platform {
    /// What every task uses unless it is told otherwise.
    pub const MAIN: Self = row("debian13-newest", Trixie, Amd64, None);
    pub const DEBIAN13_6_12: Self = row("debian13-6.12", Trixie, Amd64, Some("6.12"));
    pub const DEBIAN12_6_12: Self = row("debian12-6.12", Bookworm, Amd64, Some("6.12"));
    pub const DEBIAN12_6_1: Self = row("debian12-6.1", Bookworm, Amd64, Some("6.1"));
    pub const ARM64: Self = row("arm64-newest", Trixie, Arm64, None);

    /// Each system's series are in rising order.
    pub const TABLE: &[Self] = &[
        Self::MAIN,
        Self::DEBIAN13_6_12,
        Self::DEBIAN12_6_1,
        Self::DEBIAN12_6_12,
        row("debian13-6.16", Trixie, Amd64, Some("6.16")),
        row("debian13-6.17", Trixie, Amd64, Some("6.17")),
        row("debian13-6.18", Trixie, Amd64, Some("6.18")),
        row("debian13-6.19", Trixie, Amd64, Some("6.19")).with(CloudWithoutModules),
        row("debian13-7.0", Trixie, Amd64, Some("7.0")).with(CloudWithoutModules),
        row("debian13-7.1", Trixie, Amd64, Some("7.1")).with(CloudWithoutModules),
        row("debian13-7.2", Trixie, Amd64, Some("7.2")),
        row("debian13-cloud", Trixie, Amd64, None).with(Cloud),
        row("testing", Testing, Amd64, None),
        row("arm64-6.12", Trixie, Arm64, Some("6.12")),
        Self::ARM64,
    ];

    const fn with(self, flavour: Flavour) -> Self {
        Self { flavour, ..self }
    }

    /// The platform that has this one's system and another kernel.
    pub(crate) fn with_series(self, series: &str) -> Option<Self> {
        (Self::TABLE.iter().copied())
            .find(|other| other.system == self.system && other.series == Some(series))
    }

    pub fn is_cloud(self) -> bool {
        self.flavour != Generic
    }

    pub fn has_modules(self) -> bool {
        self.flavour != CloudWithoutModules
    }

    /// For work on a disk that any kernel can do. The oldest is the quickest to emulate.
    pub(crate) fn oldest_with(system: System) -> Self {
        *(Self::TABLE.iter())
            .filter(|platform| platform.system == system)
            .min_by_key(|platform| platform.series.is_none())
            .expect("every system comes from the table")
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name)
    }
}

impl ValueEnum for Platform {
    fn value_variants<'a>() -> &'a [Self] {
        Self::TABLE
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}
