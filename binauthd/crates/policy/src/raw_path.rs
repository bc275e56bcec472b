//! Paths as bytes.

use std::{
    borrow::Cow,
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::text::Escaped;

/// Ordered bytewise, and displayed escaped. In JSON it is the key `path`, plus `path_hex` where
/// the bytes are not UTF-8; embed it with `#[serde(flatten)]`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RawPath(Box<[u8]>);

impl RawPath {
    /// The longest path that the kernel takes in one system call.
    pub const MAX_LEN: usize = 4095;

    /// From the values of the keys `path` and `path_hex`.
    pub(crate) fn from_json(text: String, hex: Option<String>) -> Result<Self, hex::FromHexError> {
        Ok(Self(hex.map_or(Ok(text.into_bytes()), hex::decode)?.into()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// What follows the last slash. Much faster than [`Path::file_name`].
    pub(crate) fn name(&self) -> &[u8] {
        &self.0[memchr::memrchr(b'/', &self.0).map_or(0, |slash| slash + 1)..]
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Absolute, within the length limit, and free of NUL and of empty, `.` and `..` components.
    pub fn is_normal(&self) -> bool {
        let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&0);
        self.0.len() <= Self::MAX_LEN
            && self
                .0
                .strip_prefix(b"/")
                .is_some_and(|names| names.split(|&byte| byte == b'/').all(is_name))
    }
}

impl From<&[u8]> for RawPath {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<&Path> for RawPath {
    fn from(path: &Path) -> Self {
        path.as_os_str().as_bytes().into()
    }
}

impl From<PathBuf> for RawPath {
    fn from(path: PathBuf) -> Self {
        path.as_path().into()
    }
}

impl AsRef<Path> for RawPath {
    fn as_ref(&self) -> &Path {
        self.as_path()
    }
}

impl fmt::Display for RawPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(&self.0).fmt(out)
    }
}

impl fmt::Debug for RawPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "\"{self}\"")
    }
}

#[derive(Serialize, Deserialize)]
struct JsonPath<'a> {
    path: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path_hex: Option<String>,
}

impl Serialize for RawPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let path = String::from_utf8_lossy(&self.0);
        let path_hex = matches!(path, Cow::Owned(_)).then(|| hex::encode(&self.0));
        JsonPath { path, path_hex }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let JsonPath { path, path_hex } = JsonPath::deserialize(deserializer)?;
        Self::from_json(path.into_owned(), path_hex).map_err(D::Error::custom)
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct AbsolutePath(pub PathBuf);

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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    #[test]
    fn normal_paths() {
        let is_normal = |path: &str| RawPath::from(path.as_bytes()).is_normal();
        assert!(is_normal("/opt/my app/.hidden\n"));
        for path in [
            "", "/", "bin/ls", "/a//b", "/a/./b", "/a/../b", "/a/", "/a\0",
        ] {
            assert!(!is_normal(path), "{path:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn any_bytes_survive_json(bytes: Vec<u8>) {
            let path = RawPath::from(&bytes[..]);
            let json = serde_json::to_string(&path).unwrap();
            prop_assert_eq!(serde_json::from_str::<RawPath>(&json).unwrap(), path);
        }
    }
}
