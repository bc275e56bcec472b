//! `[[signed_images]]`: whose signature enrols the images of which repositories.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::{AbsolutePath, Digest, image::qualified};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A `*` stands for any text.
    pub repositories: Vec<String>,
    /// PEM.
    pub key: Option<String>,
    /// An address or URL, in which a `*` stands for any text.
    pub identity: Option<String>,
    pub issuer: Option<String>,
    /// Sigstore's `trusted_root.json`.
    pub trust_root: Option<String>,
    pub auth_file: Option<AbsolutePath>,
    pub tls_verify: Option<bool>,
}

/// What the daemon asks `binauth` to verify.
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The ID of the image that a container has.
    pub id: Digest,
    /// What its runtime calls it.
    pub references: Vec<String>,
    pub rules: Vec<Rule>,
}

impl Rule {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let keyless = [&self.identity, &self.issuer, &self.trust_root];
        let is_a_repository = |name: &String| {
            !name.is_empty() && !name.contains("://") && crate::image::repository_of(name) == name
        };
        if self.repositories.is_empty() || !self.repositories.iter().all(is_a_repository) {
            Err(
                "needs `repositories`, such as \"registry.example.com/shop/*\", with no scheme, tag or digest",
            )
        } else if keyless.iter().any(|it| it.is_some() == self.key.is_some()) {
            Err("needs either `key`, or all of `identity`, `issuer` and `trust_root`")
        } else {
            Ok(())
        }
    }

    pub fn covers(&self, repository: &str) -> bool {
        let repository = qualified(repository);
        let covers = |pattern: &String| pattern == "*" || fits(&qualified(pattern), &repository);
        self.repositories.iter().any(covers)
    }

    /// Names the signer. The trust root has no part in that, since it is renewed from time to time.
    pub fn signer(&self) -> Digest {
        let parts =
            [&self.key, &self.identity, &self.issuer].map(|it| it.as_deref().unwrap_or_default());
        Digest::of(
            parts
                .join("\0")
                .split_whitespace()
                .collect::<String>()
                .as_bytes(),
        )
    }
}

/// Whether `text` is `pattern`, with any text in place of each `*`.
pub fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let rest = text
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end));
    let skip = |rest| {
        middle
            .split('*')
            .try_fold(rest, |rest: &str, part| Some(rest.split_once(part)?.1))
    };
    rest.and_then(skip).is_some()
}

/// Puts their content in place of the files that the rules name, so that the seal and bundles cover
/// that. Fails with the file that cannot be read.
pub(super) fn read_files(
    settings: &mut Table,
    read: impl Fn(&Path) -> io::Result<String>,
) -> Result<(), (String, io::Error)> {
    let rules = settings
        .get_mut("signed_images")
        .and_then(Value::as_array_mut);
    for (key, value) in rules
        .into_iter()
        .flatten()
        .filter_map(Value::as_table_mut)
        .flatten()
    {
        if let ("key" | "trust_root", Value::String(text)) = (&**key, value)
            && text.starts_with('/')
        {
            let content = read(text.as_ref()).map_err(|error| (text.clone(), error))?;
            *text = content.trim_start_matches('\u{feff}').into();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn load(rule: &str) -> Result<Rule, String> {
        let read = |path: &Path| match path.to_str() {
            Some("config") => Ok(format!("[[signed_images]]\n{rule}").into()),
            Some("/unix") => Ok(b"A\nB\n".into()),
            Some("/windows") => Ok("\u{feff}A\r\nB\r\n".into()),
            _ => Err(io::ErrorKind::NotFound.into()),
        };
        let config =
            Config::from_read_files(["config".into()], read).map_err(|it| it.to_string())?;
        assert_eq!(Config::from_text(&config.text).unwrap(), config);
        Ok(config.signed_images[0].clone())
    }

    #[test]
    fn a_rule_holds_its_key_and_not_the_keys_path() {
        let [unix, windows] = ["/unix", "/windows"]
            .map(|path| load(&format!("repositories = ['a']\nkey = '{path}'")).unwrap());
        assert_eq!(unix.key.as_deref(), Some("A\nB\n"));
        assert_eq!(unix.signer(), windows.signer());
    }

    #[test]
    fn faults_are_named() {
        for (rule, cause) in [
            (
                "repositories = ['a']\nkey = '/absent'",
                "cannot use /absent",
            ),
            ("repositories = ['a']", "either `key`"),
            (
                "repositories = ['a']\nkey = 'K'\nissuer = 'I'",
                "either `key`",
            ),
            (
                "repositories = ['a']\nidentity = 'K'\nissuer = 'I'",
                "either `key`",
            ),
            (
                "repositories = ['a:1']\nkey = 'K'",
                "no scheme, tag or digest",
            ),
            (
                "repositories = ['https://a/b']\nkey = 'K'",
                "no scheme, tag or digest",
            ),
        ] {
            assert!(load(rule).unwrap_err().contains(cause), "{rule}");
        }
    }

    #[test]
    fn repositories_are_named_as_docker_names_them() {
        let rule =
            load("repositories = ['nginx', 'acme/*', 'a.org:5000/*/app']\nkey = 'K'").unwrap();
        for name in [
            "docker.io/library/nginx",
            "nginx",
            "docker.io/acme/a/b",
            "a.org:5000/x/app",
        ] {
            assert!(rule.covers(name), "{name}");
        }
        for name in [
            "a.org/nginx",
            "nginx2",
            "a.org/acme/a",
            "a.org:5000/app",
            "a.org:5000/x/app2",
        ] {
            assert!(!rule.covers(name), "{name}");
        }
        assert!(fits("a*b*c", "a-b-b-c") && !fits("a*b*c", "a-c") && !fits("ab*bc", "abc"));
    }
}
