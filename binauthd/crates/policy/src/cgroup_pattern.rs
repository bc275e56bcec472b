//! The patterns that bind cgroups to profiles.

use serde::Deserialize;

/// A cgroup's path, or its last name wherever it is. The last name may hold one `*`, followed by
/// nothing or by an extension.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct CgroupPattern(String);

impl TryFrom<String> for CgroupPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text
            .strip_prefix("/sys/fs/cgroup")
            .filter(|rest| rest.starts_with('/'))
            .unwrap_or(&text);
        let text = text.trim_end_matches('/');
        let after_star = text.split_once('*').map_or("", |(_, rest)| rest);
        let is_extension = after_star.rfind('.') == Some(0) && !after_star.contains(['*', '/']);
        if text.is_empty() || text.starts_with('*') {
            Err("this would match every cgroup; use [profile.host] for that")
        } else if text.contains('/') && !text.starts_with('/') {
            Err("expected a path from the root of the cgroup tree, or a single name")
        } else if text
            .split('/')
            .skip(1)
            .any(|name| matches!(name, "" | "." | ".."))
        {
            Err("a cgroup's path has no empty name, `.` or `..`")
        } else if !(after_star.is_empty() || is_extension) {
            Err("`*` may stand once, at the end or before an extension such as .scope")
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl CgroupPattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The pattern that matches the cgroups that `binauth run` makes for this profile.
    pub fn for_run(profile: &super::Name) -> Self {
        Self(format!("binauth-run-{profile}"))
    }

    /// How well this matches the cgroup at `path` itself, in the order that the hooks try patterns.
    pub(crate) fn rank(&self, path: &str) -> Option<impl Ord + use<>> {
        let name = path.rsplit('/').next()?;
        let is_path = self.0.starts_with('/');
        let subject = if is_path { path } else { name };
        let Some((start, extension)) = self.0.split_once('*') else {
            return (subject == self.0).then_some((usize::MAX, is_path, true));
        };
        let rest = subject
            .strip_prefix(start)
            .filter(|rest| !rest.contains('/'))?;
        name.ends_with(extension).then_some((
            name.len() - rest.len(),
            is_path,
            !extension.is_empty(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_read_as_people_type_them() {
        let cgroup = |text: &str| CgroupPattern::try_from(text.to_owned()).map(|pattern| pattern.0);
        assert_eq!(cgroup("/sys/fs/cgroup/a.slice/").unwrap(), "/a.slice");
        assert_eq!(cgroup("a-*.scope").unwrap(), "a-*.scope");
        for text in [
            "", "/", "*", "a/b", "/a/../b", "/a*/b", "a*b", "a*.b.c", "a*.*",
        ] {
            assert!(cgroup(text).is_err(), "{text}");
        }
    }
}
