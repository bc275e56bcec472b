//! Finds and reads `config.toml` and `conf.d/*.toml`.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use binauth_policy::{
    config::{Config, ConfigError},
    paths,
};
use tracing::warn;

use crate::files;

const MAX_FILE_LEN: u64 = 1 << 20;

/// Reads `config.toml` and then `conf.d/*.toml` by name. Later values win, and lists add up.
pub fn load(directory: &Path) -> Result<Config, ConfigError> {
    from_files(files_in(directory)?)
}

/// As [`load`], without each file that is invalid or makes the whole unacceptable.
pub(crate) fn salvage(directory: &Path, is_acceptable: impl Fn(&Config) -> bool) -> Config {
    let (mut kept, mut config) = (Vec::new(), Config::from_text("").unwrap_or_default());
    for path in files_in(directory).unwrap_or_default() {
        let candidate = from_files(kept.iter().chain([&path]).cloned());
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
    let main = Some(directory.join("config.toml")).filter(|path| path.symlink_metadata().is_ok());
    Ok(main.into_iter().chain(paths).collect())
}

/// The configuration that the daemon last accepted or, if it never did, what can be salvaged.
pub fn in_force() -> Result<Config, ConfigError> {
    with_bundle_in_force(stand_in(|_| true).0)
}

/// What serves in place of faulty files, and a description of that.
pub fn stand_in(is_acceptable: impl Fn(&Config) -> bool) -> (Config, &'static str) {
    match from_files([paths::ACCEPTED_CONFIG.into()]) {
        Ok(accepted) if is_acceptable(&accepted) => {
            (accepted, "the last configuration that was accepted")
        }
        _ => (
            salvage(paths::CONFIG_DIR.as_ref(), is_acceptable),
            "only the files that have no fault",
        ),
    }
}

/// Keeps copies for [`in_force`], and for a boot with faulty files.
pub fn remember(config: &Config) {
    for (path, text) in [
        (paths::ACCEPTED_CONFIG, &config.text),
        (paths::BUNDLE_PROFILES, &config.from_bundle),
    ] {
        if fs::read(path).ok().as_deref() != Some(text.as_bytes())
            && let Err(error) =
                files::replace(path.as_ref(), |file| file.write_all(text.as_bytes()))
        {
            warn!("cannot write {path}: {error}");
        }
    }
}

pub fn with_bundle_in_force(config: Config) -> Result<Config, ConfigError> {
    config.with_bundle(&fs::read_to_string(paths::BUNDLE_PROFILES).unwrap_or_default())
}

pub fn from_files(paths: impl IntoIterator<Item = PathBuf>) -> Result<Config, ConfigError> {
    Config::from_read_files(paths, |path| files::read_trusted(path, MAX_FILE_LEN))
}

/// Passes over hidden files, which editors leave beside the one they edit.
fn is_drop_in(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        && path
            .file_name()
            .is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use binauth_policy::{AbsolutePath, config::IfUnenforceable};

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
        super::load(directory.path()).map_err(|error| error.to_string().replace(&prefix, ""))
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
        let salvaged = salvage(directory.path(), |config| config.cache);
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
