//! The configuration: its keys, and how several files add up.

pub mod attestation;
pub mod bundle;
mod difference;
pub mod kernel_watch;
pub mod signed_images;

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use binauth_common::profile::Features;
use serde::{Deserialize, Deserializer, de::Error};
use toml::{Table, Value};

use crate::{
    AbsolutePath, Interpreters, Name, Profiles, RawPath, Settings, module::Risk, programs::Programs,
};

/// The rest describes one host, and how it gets its bundles.
const BUNDLE_KEYS: [&str; 6] = [
    "profile",
    "signed_images",
    "self_copying",
    "interpreters",
    "shell_configuration",
    "bpf_loaders",
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub cache: bool,
    pub if_unenforceable: IfUnenforceable,
    pub uncached_mounts: Vec<AbsolutePath>,
    pub bundle: bundle::Settings,
    pub attestation: attestation::Settings,
    pub events: Events,
    pub history: History,
    pub kernel_watch: kernel_watch::Settings,
    pub metrics: Metrics,
    pub packages: Packages,
    pub signatures: Signatures,
    pub signed_images: Vec<signed_images::Rule>,
    pub profile: BTreeMap<Name, Settings>,
    pub self_copying: Vec<AbsolutePath>,
    pub interpreters: Interpreters,
    pub shell_configuration: Vec<AbsolutePath>,
    pub bpf_loaders: Vec<AbsolutePath>,
    pub allowed_module_imports: Vec<Risk>,
    /// What the keys from `profile` to `bpf_loaders` come to.
    #[serde(skip)]
    pub profiles: Arc<Profiles>,
    /// The merged files, as TOML.
    #[serde(skip)]
    pub text: String,
    /// What the bundle adds after those files.
    #[serde(skip)]
    pub from_bundle: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            cache: true,
            if_unenforceable: IfUnenforceable::default(),
            uncached_mounts: vec![],
            bundle: Default::default(),
            attestation: Default::default(),
            events: Events::default(),
            history: History::default(),
            kernel_watch: Default::default(),
            metrics: Metrics::default(),
            packages: Packages::default(),
            signatures: Signatures::default(),
            signed_images: vec![],
            profile: BTreeMap::new(),
            self_copying: vec![],
            interpreters: Interpreters::default(),
            shell_configuration: vec![AbsolutePath("/etc".into())],
            bpf_loaders: vec![],
            allowed_module_imports: vec![],
            profiles: Arc::default(),
            text: String::new(),
            from_bundle: String::new(),
        }
    }
}

/// What becomes of a boot in enforce mode in which the hooks cannot be attached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IfUnenforceable {
    #[default]
    Hold,
    Continue,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Events {
    /// Off by default, since arguments can hold secrets.
    pub arguments: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    pub require_comment: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    #[serde(deserialize_with = "address_or_off")]
    pub listen: Option<SocketAddr>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            listen: Some(([127, 0, 0, 1], 9746).into()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Packages {
    /// Stop apt and dnf at a package that no verified signature covers.
    pub require_signed: bool,
}

fn address_or_off<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SocketAddr>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let address = (!text.eq_ignore_ascii_case("off"))
        .then(|| text.parse())
        .transpose();
    address.map_err(|_| {
        D::Error::custom(r#"expected an IP address and port such as "127.0.0.1:9746", or "off""#)
    })
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Signatures {
    pub watch: Vec<AbsolutePath>,
    pub expiry: Expiry,
}

/// What becomes of a signer's software once a certificate in its chain has expired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Expiry {
    /// Its records stay, and nothing more is enrolled.
    #[default]
    Keep,
    Ignore,
    Withdraw,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot use {path}: {error}")]
    Unreadable { path: RawPath, error: io::Error },
    #[error("{path}:{line}: {message}")]
    Invalid {
        path: RawPath,
        line: usize,
        message: String,
    },
    #[error("{0}")]
    Inconsistent(String),
}

impl Config {
    /// The files' settings, and then a bundle's in place of any earlier bundle's.
    pub fn with_bundle(&self, text: &str) -> Result<Self, ConfigError> {
        if text == self.from_bundle {
            return Ok(self.clone());
        }
        let fault = |why: &dyn std::fmt::Display| {
            ConfigError::Inconsistent(format!("the bundle's profiles do not fit: {why}"))
        };
        let parse = |text: &str| {
            text.parse::<Table>()
                .map_err(|error| fault(&error.message()))
        };
        let (mut merged, added) = (parse(&self.text)?, parse(text)?);
        if let Some(key) = added
            .keys()
            .find(|key| !BUNDLE_KEYS.contains(&key.as_str()))
        {
            return Err(fault(&format_args!("a bundle cannot set `{key}`")));
        }
        merge(&mut merged, added);
        Ok(Self {
            text: self.text.clone(),
            from_bundle: text.into(),
            ..Self::from_text(&merged.to_string()).map_err(|error| fault(&error))?
        })
    }

    pub fn from_read_files(
        paths: impl IntoIterator<Item = PathBuf>,
        read: impl Fn(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Self, ConfigError> {
        let (mut merged, mut config) = (Table::new(), Self::default());
        let read_text = |path: &Path| io::read_to_string(&read(path)?[..]);
        let unreadable = |path: &Path, error| ConfigError::Unreadable {
            path: path.into(),
            error,
        };
        for path in paths {
            let text = read_text(&path).map_err(|error| unreadable(&path, error))?;
            let invalid = |error: toml::de::Error| ConfigError::Invalid {
                path: path.as_path().into(),
                line: 1 + text
                    .bytes()
                    .take(error.span().map_or(0, |span| span.start))
                    .filter(|&byte| byte == b'\n')
                    .count(),
                message: error.message().into(),
            };
            // Alone first, because only then does an error have a line.
            toml::from_str::<Self>(&text).map_err(invalid)?;
            let mut own = text.parse().map_err(invalid)?;
            signed_images::read_files(&mut own, read_text)
                .map_err(|(path, error)| unreadable(path.as_ref(), error))?;
            merge(&mut merged, own);
            config = merged.clone().try_into().map_err(invalid)?;
        }
        config.completed(merged.to_string())
    }

    pub fn from_text(text: &str) -> Result<Self, ConfigError> {
        let config: Result<Self, _> = toml::from_str(text);
        (config.map_err(|error| ConfigError::Inconsistent(error.message().into())))?
            .completed(text.into())
    }

    fn completed(mut self, text: String) -> Result<Self, ConfigError> {
        for (number, rule) in (1..).zip(&self.signed_images) {
            let faulty = |fault| {
                ConfigError::Inconsistent(format!("[[signed_images]] number {number} {fault}"))
            };
            rule.check().map_err(faulty)?;
        }
        let mut profiles = Profiles::new(&self.profile, self.attestation.measure)
            .map_err(ConfigError::Inconsistent)?;
        profiles.programs = Programs::new(
            &self.interpreters,
            &self.self_copying,
            &self.bpf_loaders,
            profiles.features,
        );
        profiles.shell_configuration = self.shell_configuration.clone();
        profiles.uncached_mounts = self.uncached_mounts.clone();
        let has_uncached = !self.uncached_mounts.is_empty();
        profiles.features = profiles
            .features
            .union_if(has_uncached, Features::UNCACHED_MOUNTS)
            .union_if(self.kernel_watch.can_lock(), Features::FOR_LOCK)
            .union_if(self.events.arguments, Features::ARGUMENTS);
        self.profiles = profiles.into();
        Ok(Self { text, ..self })
    }
}

fn merge(base: &mut Table, later: Table) {
    for (key, value) in later {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(later)) => merge(base, later),
            (Some(Value::Array(base)), Value::Array(later)) => base.extend(later),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// serde's complaint about an unknown key lists the known ones.
    #[test]
    fn the_reference_has_every_key() {
        let reference = include_str!("../../../../../docs/configuration.md");
        for table in [
            "",
            "attestation.",
            "bundle.",
            "events.",
            "history.",
            "kernel_watch.",
            "metrics.",
            "packages.",
            "signatures.",
            "profile.NAME.",
        ] {
            let text = format!("{}unknown = 1", table.to_lowercase());
            let complaint = Config::from_text(&text).unwrap_err().to_string();
            let (_, expected) = complaint.split_once("expected").unwrap();
            let keys: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
            assert!(!keys.is_empty(), "{complaint}");
            for key in keys {
                let is_there = reference.contains(&format!("| `{key}` |"))
                    || reference.contains(&format!("## `[{key}"))
                    || reference.contains(&format!("## `[[{key}"));
                assert!(is_there, "docs/configuration.md lacks {table}{key}");
            }
        }
    }
}
