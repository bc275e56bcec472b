//! Paths in which each name may hold one `*`. Every record is tried against dozens of them.

use std::{os::unix::ffi::OsStrExt, path::Path};

use crate::RawPath;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathPattern {
    text: Box<[u8]>,
    /// How a file's name must begin, under the mask. That rules out nearly every path.
    start: u32,
    mask: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    path: &'a [u8],
    start: u32,
}

fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

fn first_bytes<'a>(text: impl IntoIterator<Item = &'a u8>) -> u32 {
    let bytes = text.into_iter().zip([0, 8, 16, 24]);
    bytes.map(|(&byte, shift)| u32::from(byte) << shift).sum()
}

impl<'a> Candidate<'a> {
    pub(crate) fn new(path: &'a RawPath) -> Self {
        Self {
            path: path.as_bytes(),
            start: first_bytes(path.name()),
        }
    }
}

impl PathPattern {
    pub(crate) fn new(pattern: impl AsRef<Path>) -> Self {
        let text = pattern.as_ref().as_os_str().as_bytes();
        let name = names(text).next_back().unwrap_or_default();
        let fixed = name.iter().take_while(|&&byte| byte != b'*');
        Self {
            text: text.into(),
            start: first_bytes(fixed.clone()),
            mask: first_bytes(fixed.map(|_| &u8::MAX)),
        }
    }

    #[inline]
    pub(crate) fn matches(&self, candidate: Candidate<'_>) -> bool {
        candidate.start & self.mask == self.start && self.matches_each_name(candidate.path)
    }

    fn matches_each_name(&self, path: &[u8]) -> bool {
        let fits = |wanted: &[u8], name: &[u8]| match memchr::memchr(b'*', wanted) {
            Some(star) => (name.strip_prefix(&wanted[..star]))
                .is_some_and(|rest| rest.ends_with(&wanted[star + 1..])),
            None => name == wanted,
        };
        let mut found = names(path);
        names(&self.text).all(|wanted| found.next().is_some_and(|name| fits(wanted, name)))
            && found.next().is_none()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    #[test]
    fn a_star_stays_within_one_name() {
        let pattern = PathPattern::new("/jvm/*-jdk/java*");
        let fits = |path: &str| pattern.matches(Candidate::new(&path.as_bytes().into()));
        assert!(fits("/jvm/17-jdk/java") && fits("/jvm/-jdk/java17"));
        assert!(!fits("/jvm/a/17-jdk/java") && !fits("/jvm/17-jdk/java/x") && !fits("/jvm/17-jdk"));
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn the_start_of_a_name_rules_out_no_match(pattern in "(/[ab*]{1,5}){1,2}", path in "(/[ab]{1,5}){1,2}") {
            let (pattern, path) = (PathPattern::new(pattern), RawPath::from(path.as_bytes()));
            prop_assert_eq!(pattern.matches(Candidate::new(&path)), pattern.matches_each_name(path.as_bytes()));
        }
    }
}
