//! `config.toml` and `conf.d/*.toml`.

use std::{
    collections::BTreeMap,
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Deserializer, de::Error};
use toml::{Table, Value};

use crate::{
    files, paths,
    policy::{Interpreters, Name, Profiles, RawPath, Settings},
    sources::module::Risk,
};

const MAX_FILE_LEN: u64 = 1 << 20;
/// The rest describes one host, and how it gets its bundles.
const BUNDLE_KEYS: [&str; 5] = [
    "profile",
    "self_copying",
    "interpreters",
    "shell_configuration",
    "bpf_loaders",
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) cache: bool,
    pub(crate) if_unenforceable: IfUnenforceable,
    pub(crate) uncached_mounts: Vec<AbsolutePath>,
    pub(crate) bundle: crate::bundle::Settings,
    pub(crate) attestation: crate::attest::Settings,
    pub(crate) metrics: Metrics,
    pub(crate) packages: Packages,
    pub(crate) signatures: Signatures,
    pub(crate) profile: BTreeMap<Name, Settings>,
    pub(crate) self_copying: Vec<AbsolutePath>,
    pub(crate) interpreters: Interpreters,
    pub(crate) shell_configuration: Vec<AbsolutePath>,
    pub(crate) bpf_loaders: Vec<AbsolutePath>,
    pub(crate) allowed_module_imports: Vec<Risk>,
    /// What the keys from `profile` to `bpf_loaders` come to.
    #[serde(skip)]
    pub(crate) profiles: Arc<Profiles>,
    /// The merged files, as TOML.
    #[serde(skip)]
    pub(crate) text: String,
    /// What the bundle adds after those files.
    #[serde(skip)]
    pub(crate) from_bundle: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            cache: true,
            if_unenforceable: IfUnenforceable::default(),
            uncached_mounts: vec![],
            bundle: Default::default(),
            attestation: Default::default(),
            metrics: Metrics::default(),
            packages: Packages::default(),
            signatures: Signatures::default(),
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
pub(crate) enum IfUnenforceable {
    #[default]
    Hold,
    Continue,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "PathBuf")]
pub(crate) struct AbsolutePath(pub(crate) PathBuf);

impl TryFrom<PathBuf> for AbsolutePath {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        if path
            .components()
            .any(|part| part == std::path::Component::ParentDir)
        {
            Err("expected a path without `..`")
        } else if path.is_absolute() {
            Ok(Self(path.components().collect()))
        } else {
            Err("expected an absolute path")
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Metrics {
    #[serde(deserialize_with = "address_or_off")]
    pub(crate) listen: Option<SocketAddr>,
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
pub(crate) struct Packages {
    /// Stop apt and dnf at a package that no verified signature covers.
    pub(crate) require_signed: bool,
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
pub(crate) struct Signatures {
    pub(crate) watch: Vec<AbsolutePath>,
    pub(crate) expiry: Expiry,
}

/// What becomes of a signer's software once a certificate in its chain has expired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Expiry {
    /// Its records stay, and nothing more is enrolled.
    #[default]
    Keep,
    Ignore,
    Withdraw,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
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
    /// Reads `config.toml` and then `conf.d/*.toml` by name. Later values win, and lists add up.
    pub(crate) fn load(directory: &Path) -> Result<Self, ConfigError> {
        Self::from_files(Self::files_in(directory)?)
    }

    /// As [`Self::load`], without each file that is invalid or makes the whole unacceptable.
    pub(crate) fn salvage(directory: &Path, is_acceptable: impl Fn(&Self) -> bool) -> Self {
        let (mut kept, mut config) = (Vec::new(), Self::from_text("").unwrap_or_default());
        for path in Self::files_in(directory).unwrap_or_default() {
            let candidate = Self::from_files(kept.iter().chain([&path]).cloned());
            if let Some(better) = candidate.ok().filter(&is_acceptable) {
                kept.push(path);
                config = better;
            }
        }
        config
    }

    fn files_in(directory: &Path) -> Result<Vec<PathBuf>, ConfigError> {
        let drop_ins = directory.join("conf.d");
        let mut paths = match fs::read_dir(&drop_ins) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(vec![]),
            entries => entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
        }
        .map_err(|error| ConfigError::Unreadable {
            path: drop_ins.into(),
            error,
        })?;
        paths.retain(|path| is_drop_in(path));
        paths.sort();
        let main =
            Some(directory.join("config.toml")).filter(|path| path.symlink_metadata().is_ok());
        Ok(main.into_iter().chain(paths).collect())
    }

    /// The configuration that the daemon last accepted.
    pub(crate) fn in_force() -> Result<Self, ConfigError> {
        Self::from_files([paths::ACCEPTED_CONFIG.into()])?.with_bundle_in_force()
    }

    pub(crate) fn with_bundle_in_force(self) -> Result<Self, ConfigError> {
        self.with_bundle(&fs::read_to_string(paths::BUNDLE_PROFILES).unwrap_or_default())
    }

    /// The files' settings, and then a bundle's in place of any earlier bundle's.
    pub(crate) fn with_bundle(&self, text: &str) -> Result<Self, ConfigError> {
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

    pub(crate) fn from_files(
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Self, ConfigError> {
        Self::from_read_files(paths, |path| files::read_trusted(path, MAX_FILE_LEN))
    }

    pub(crate) fn from_read_files(
        paths: impl IntoIterator<Item = PathBuf>,
        read: impl Fn(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Self, ConfigError> {
        let (mut merged, mut config) = (Table::new(), Self::default());
        for path in paths {
            let text = read(&path)
                .and_then(|bytes| io::read_to_string(&bytes[..]))
                .map_err(|error| ConfigError::Unreadable {
                    path: path.as_path().into(),
                    error,
                })?;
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
            merge(&mut merged, text.parse().map_err(invalid)?);
            config = merged.clone().try_into().map_err(invalid)?;
        }
        config.completed(merged.to_string())
    }

    pub(crate) fn from_text(text: &str) -> Result<Self, ConfigError> {
        let config: Result<Self, _> = toml::from_str(text);
        (config.map_err(|error| ConfigError::Inconsistent(error.message().into())))?
            .completed(text.into())
    }

    fn completed(mut self, text: String) -> Result<Self, ConfigError> {
        self.profiles = Profiles::new(&self)
            .map_err(ConfigError::Inconsistent)?
            .into();
        Ok(Self { text, ..self })
    }
}

/// Passes over hidden files, which editors leave beside the one they edit.
fn is_drop_in(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        && path
            .file_name()
            .is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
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
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn directory_with(files: &[(&str, &str)], mode: u32) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        let set_mode = |path: &Path, mode| {
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap()
        };
        fs::create_dir(directory.path().join("conf.d")).unwrap();
        set_mode(directory.path(), 0o755);
        set_mode(&directory.path().join("conf.d"), 0o755);
        for (name, text) in files {
            fs::write(directory.path().join(name), text).unwrap();
            set_mode(&directory.path().join(name), mode);
        }
        directory
    }

    fn load_with_mode(files: &[(&str, &str)], mode: u32) -> Result<Config, String> {
        let directory = directory_with(files, mode);
        let prefix = format!("{}/", directory.path().display());
        Config::load(directory.path()).map_err(|error| error.to_string().replace(&prefix, ""))
    }

    fn load(files: &[(&str, &str)]) -> Result<Config, String> {
        load_with_mode(files, 0o644)
    }

    #[test]
    fn drop_ins_override_values_and_extend_lists() {
        assert_eq!(load(&[]).unwrap(), Config::from_text("").unwrap());
        let config = load(&[
            (
                "config.toml",
                "cache = false\nuncached_mounts = ['/a']\n[profile.host]\nscripts = 'shebang'",
            ),
            ("conf.d/2.toml", "metrics.listen = 'off'"),
            (
                "conf.d/1.toml",
                "uncached_mounts = ['/b']\nmetrics.listen = '[::1]:1'",
            ),
            ("conf.d/1.toml.dpkg-old", "not TOML"),
        ])
        .unwrap();
        assert!(!config.cache);
        assert_eq!(
            config.uncached_mounts,
            ["/a", "/b"].map(|path| AbsolutePath(path.into()))
        );
        assert_eq!(config.metrics.listen, None);
        assert_eq!(load(&[("config.toml", &config.text)]).unwrap(), config);
    }

    #[test]
    fn salvaging_keeps_the_good_files_on_both_sides_of_a_bad_one() {
        let good = [
            ("config.toml", "if_unenforceable = 'continue'"),
            ("conf.d/3.toml", "profile.host.memory = 'no-new-code'"),
        ];
        let bad = [
            ("conf.d/1.toml", "cash = false"),
            ("conf.d/2.toml", "cache = false"),
        ];
        let directory = directory_with(&[good, bad].concat(), 0o644);
        let salvaged = Config::salvage(directory.path(), |config| config.cache);
        assert_eq!(salvaged, load(&good).unwrap());
        assert_eq!(salvaged.if_unenforceable, IfUnenforceable::Continue);
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let clean = load(&[("config.toml", "cache = false\n")]);
        assert_eq!(
            load(&[("config.toml", "\u{feff}# note\r\n\r\ncache = false\r\n")]),
            clean
        );
    }

    #[test]
    fn errors_name_the_file_and_line() {
        for (text, start) in [
            (
                "\n[metrics]\nlisen = 1",
                "conf.d/x.toml:3: unknown field `lisen`",
            ),
            ("cache = 'yes'", "conf.d/x.toml:1: invalid type"),
            (
                "\nuncached_mounts = ['mnt']",
                "conf.d/x.toml:2: expected an absolute path",
            ),
            (
                "metrics.listen = 'localhost'",
                "conf.d/x.toml:1: expected an IP address",
            ),
            (
                "profile.host.memory = 'closed'",
                "conf.d/x.toml:1: unknown variant `closed`",
            ),
        ] {
            let error = load(&[("conf.d/x.toml", text)]).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
        assert_eq!(
            load_with_mode(&[("config.toml", "")], 0o666).unwrap_err(),
            "cannot use config.toml: users other than root can write it"
        );
    }
}
