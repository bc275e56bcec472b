//! The identity of a distribution package, and how records store it.

use serde::{Deserialize, Serialize};

use super::{Manager, Purl, distribution::Distribution};
use crate::Origin;

/// The attributes that name the source package, which is what advisories refer to.
pub const SOURCE_PACKAGE: &str = "source_package";
pub(crate) const SOURCE_VERSION: &str = "source_version";
/// `NAME=VERSION` of each source whose code a signed package holds, with commas between.
const BUILT_USING: &str = "built_using";
/// The most sources that are kept. They must fit into a record, and real packages have one.
const MAX_BUILT_USING: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub manager: Manager,
    pub name: String,
    /// With its epoch, as in `1:2.3-4`.
    pub version: String,
    pub architecture: String,
    pub source_name: String,
    pub source_version: String,
    /// dpkg's `Built-Using` field, such as `linux (= 6.1.176-1)`.
    pub built_using: String,
}

impl Package {
    pub fn id(&self, vendor: &Distribution) -> Purl {
        let (kind, (epoch, version)) = match self.manager {
            Manager::Dpkg => ("deb", ("", &*self.version)),
            Manager::Rpm => {
                let parts = self.version.split_once(':');
                ("rpm", parts.unwrap_or(("", &self.version)))
            }
        };
        Purl::new(kind, &vendor.id, &self.name, version)
            .with("arch", &self.architecture)
            .with("epoch", epoch)
    }

    pub fn origin(&self, vendor: &Distribution) -> Origin {
        let mut origin = Origin::new(self.id(vendor).to_string(), self.manager.name());
        origin.attributes.extend([
            (SOURCE_PACKAGE.into(), self.source_name.clone()),
            (SOURCE_VERSION.into(), self.source_version.clone()),
        ]);
        let signed = self.signed_sources();
        if !signed.is_empty() {
            origin
                .attributes
                .insert(BUILT_USING.into(), signed.join(","));
        }
        origin
    }

    /// A source such as `linux-signed-amd64` only adds signatures to what another one built, and
    /// advisories name the other. Other packages list there what they merely link, such as libc.
    fn signed_sources(&self) -> Vec<String> {
        if !self
            .source_name
            .split('-')
            .skip(1)
            .any(|word| word == "signed")
        {
            return Vec::new();
        }
        let sources = self.built_using.split(',').filter_map(|source| {
            let (name, version) = source.split_once('(')?;
            let version = version.trim_matches(|it: char| "=)".contains(it) || it.is_whitespace());
            Some(format!("{}={version}", name.trim()))
        });
        sources.take(MAX_BUILT_USING).collect()
    }
}

/// The names and versions of the sources whose code a signed package holds.
pub fn built_using(origin: &Origin) -> impl Iterator<Item = (&str, &str)> {
    let sources = origin.attributes.get(BUILT_USING).into_iter();
    sources
        .flat_map(|sources| sources.split(','))
        .filter_map(|source| source.split_once('='))
}

/// Gives a package that was read on another machine this host's distribution for its vendor.
pub fn localise(origin: &mut Origin, host: &Distribution) {
    if origin.attributes.contains_key(SOURCE_PACKAGE)
        && let Ok(mut id) = origin.id.parse::<Purl>()
        && matches!(&*id.kind, "deb" | "rpm")
    {
        id.vendor = host.id.to_ascii_lowercase();
        origin.id = id.to_string();
    }
}
