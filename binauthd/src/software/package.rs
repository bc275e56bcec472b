//! The identity of a distribution package, and how records store it.

use super::{Purl, distribution::Distribution};
use crate::policy::Origin;

/// The attributes that name the source package, which is what advisories refer to.
pub(crate) const SOURCE_PACKAGE: &str = "source_package";
pub(crate) const SOURCE_VERSION: &str = "source_version";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Manager {
    Dpkg,
    Rpm,
}

impl Manager {
    /// The `source` of its packages' records.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Dpkg => "dpkg",
            Self::Rpm => "rpm",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Package {
    pub(crate) manager: Manager,
    pub(crate) name: String,
    /// With its epoch, as in `1:2.3-4`.
    pub(crate) version: String,
    pub(crate) architecture: String,
    pub(crate) source_name: String,
    pub(crate) source_version: String,
}

impl Package {
    pub(crate) fn id(&self) -> Purl {
        let (kind, (epoch, version)) = match self.manager {
            Manager::Dpkg => ("deb", ("", &*self.version)),
            Manager::Rpm => {
                let parts = self.version.split_once(':');
                ("rpm", parts.unwrap_or(("", &self.version)))
            }
        };
        Purl::new(kind, &Distribution::of_host().id, &self.name, version)
            .with("arch", &self.architecture)
            .with("epoch", epoch)
    }

    pub(crate) fn origin(&self) -> Origin {
        let mut origin = Origin::new(self.id().to_string(), self.manager.name());
        origin.attributes.extend([
            (SOURCE_PACKAGE.into(), self.source_name.clone()),
            (SOURCE_VERSION.into(), self.source_version.clone()),
        ]);
        origin
    }
}
