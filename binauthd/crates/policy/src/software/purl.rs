//! Software IDs, written as package URLs. Records store the canonical form, so it must not change.

use std::{collections::BTreeMap, fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// `pkg:TYPE/VENDOR/NAME@VERSION?QUALIFIERS#SUBPATH`. Absent parts are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Purl {
    pub kind: String,
    pub vendor: String,
    pub name: String,
    pub version: String,
    pub qualifiers: BTreeMap<String, String>,
    pub subpath: String,
}

#[derive(Debug, thiserror::Error)]
#[error("not a package URL such as pkg:generic/acme/tool@1.0: {0}")]
pub struct InvalidPurl(&'static str);

impl Purl {
    const MAX_LEN: usize = 1024;

    pub fn new(kind: &str, vendor: &str, name: &str, version: &str) -> Self {
        let kind = kind.to_ascii_lowercase();
        let fold = |text: &str, folded: bool| {
            if folded {
                text.to_ascii_lowercase()
            } else {
                text.to_owned()
            }
        };
        Self {
            vendor: fold(&segments(vendor), kind == "deb" || kind == "rpm"),
            name: fold(name, kind == "deb"),
            version: version.to_owned(),
            kind,
            ..Self::default()
        }
    }

    /// Adds a qualifier, unless its value is empty.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.qualifiers
                .insert(key.to_ascii_lowercase(), value.to_owned());
        }
        self
    }

    pub fn qualifier(&self, key: &str) -> &str {
        self.qualifiers.get(key).map_or("", String::as_str)
    }

    /// Whether `id` has every part that this one gives.
    pub fn selects(&self, id: &str) -> bool {
        let agrees = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        id.parse::<Self>().is_ok_and(|id| {
            (&self.kind, &self.name) == (&id.kind, &id.name)
                && agrees(&self.vendor, &id.vendor)
                && agrees(&self.version, &id.version)
                && agrees(&self.subpath, &id.subpath)
                && self
                    .qualifiers
                    .iter()
                    .all(|(key, value)| id.qualifier(key) == value)
        })
    }
}

fn segments(path: &str) -> String {
    let names = path.split('/');
    names
        .filter(|name| !matches!(*name, "" | "." | ".."))
        .collect::<Vec<_>>()
        .join("/")
}

fn decode(text: &str) -> Result<String, InvalidPurl> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded
        .map(String::from)
        .map_err(|_| InvalidPurl("a percent escape is not UTF-8"))
}

fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

impl FromStr for Purl {
    type Err = InvalidPurl;

    fn from_str(text: &str) -> Result<Self, InvalidPurl> {
        if text.len() > Self::MAX_LEN {
            return Err(InvalidPurl("it is longer than 1024 bytes"));
        }
        let (_, rest) = text
            .trim()
            .split_once(':')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("pkg"))
            .ok_or(InvalidPurl("it does not start with \"pkg:\""))?;
        let (rest, subpath) = rest.rsplit_once('#').unwrap_or((rest, ""));
        let (rest, qualifiers) = rest.rsplit_once('?').unwrap_or((rest, ""));
        let (kind, rest) = rest
            .trim_matches('/')
            .split_once('/')
            .filter(|(kind, _)| is_word(kind))
            .ok_or(InvalidPurl("it needs a type and a name"))?;
        let (vendor, rest) = rest.rsplit_once('/').unwrap_or(("", rest));
        let (name, version) = match rest.rsplit_once('@') {
            // An unset shell variable must not widen a selection to every version.
            Some((_, "")) => return Err(InvalidPurl("no version follows the \"@\"")),
            parts => parts.unwrap_or((rest, "")),
        };
        if name.is_empty() {
            return Err(InvalidPurl("it needs a name"));
        }
        let mut purl = Self::new(kind, &decode(vendor)?, &decode(name)?, &decode(version)?);
        purl.subpath = segments(&decode(subpath)?);
        for pair in qualifiers.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair
                .split_once('=')
                .filter(|(key, _)| is_word(key))
                .ok_or(InvalidPurl("a qualifier is not KEY=VALUE"))?;
            purl = purl.with(key, &decode(value)?);
        }
        Ok(purl)
    }
}

impl fmt::Display for Purl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PART: &AsciiSet = &NON_ALPHANUMERIC
            .remove(b'.')
            .remove(b'-')
            .remove(b'_')
            .remove(b'~')
            .remove(b':');
        const PATH: &AsciiSet = &PART.remove(b'/');

        write!(out, "pkg:{}", self.kind)?;
        let mut part = |lead: &str, text: &str, set| match text {
            "" => Ok(()),
            _ => write!(out, "{lead}{}", utf8_percent_encode(text, set)),
        };
        part("/", &self.vendor, PATH)?;
        part("/", &self.name, PART)?;
        part("@", &self.version, PART)?;
        for (index, (key, value)) in self.qualifiers.iter().enumerate() {
            let separator = if index == 0 { '?' } else { '&' };
            part(&format!("{separator}{key}="), value, PART)?;
        }
        part("#", &self.subpath, PATH)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    #[test]
    fn writes_the_canonical_form() {
        let purl: Purl = "PKG://DEB/Debian/G++@4:12.2+b1?Distro=x&arch=amd64&no=#/a/./b/"
            .parse()
            .unwrap();
        assert_eq!(
            purl.to_string(),
            "pkg:deb/debian/g%2B%2B@4:12.2%2Bb1?arch=amd64&distro=x#a/b"
        );
    }

    #[test]
    fn refuses_what_is_no_package_url() {
        for text in ["", "curl", "pkg:deb", "pkg:deb/@1", "pkg:a/b?c", "pkg:a/b@"] {
            assert!(text.parse::<Purl>().is_err(), "{text}");
        }
    }

    #[test]
    fn selects_by_the_parts_given() {
        let selects = |selector: &str| {
            let selector: Purl = selector.parse().unwrap();
            selector.selects("pkg:deb/debian/curl@7.88%2Bdeb12?arch=amd64")
        };
        assert!(selects("pkg:deb/curl"));
        assert!(selects("pkg:deb/debian/curl@7.88+deb12"));
        assert!(selects("pkg:deb/debian/curl?arch=amd64"));
        assert!(!selects("pkg:deb/debian/cur"));
        assert!(!selects("pkg:deb/debian/curl@7.88"));
        assert!(!selects("pkg:deb/ubuntu/curl"));
        assert!(!selects("pkg:deb/debian/curl?arch=i386"));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn any_text_survives(vendor in ".{0,12}", name in ".{1,12}", version in ".{0,12}") {
            let purl = Purl::new("generic", &vendor, &name, &version).with("key", &name);
            prop_assert_eq!(purl.to_string().parse::<Purl>().unwrap(), purl);
        }
    }
}
