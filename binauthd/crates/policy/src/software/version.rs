//! How dpkg and rpm order versions, and `ls -v` the names of files.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::Manager;

impl Manager {
    /// Compares two `[EPOCH:]VERSION[-RELEASE]`.
    pub fn compare(self, a: &str, b: &str) -> Ordering {
        let (a, b) = (Version::parse(a), Version::parse(b));
        let compare = match self {
            Self::Dpkg => compare_dpkg,
            Self::Rpm => compare_rpm,
        };
        compare_numbers(a.epoch, b.epoch)
            .then_with(|| compare(a.upstream, b.upstream))
            .then_with(|| match (self, a.release, b.release) {
                (Self::Rpm, None, Some(_)) => Less,
                (Self::Rpm, Some(_), None) => Greater,
                (_, a, b) => compare(a.unwrap_or_default(), b.unwrap_or_default()),
            })
    }
}

/// The order of `ls -v`, for names that are not hidden: dpkg's, with extensions counting last.
pub fn compare_file_names(a: &[u8], b: &[u8]) -> Ordering {
    compare_dpkg(without_extensions(a), without_extensions(b))
        .then_with(|| compare_dpkg(a, b))
        .then_with(|| a.cmp(b))
}

fn without_extensions(mut name: &[u8]) -> &[u8] {
    while let Some(dot) = memchr::memrchr(b'.', name)
        && let extension @ [b'A'..=b'Z' | b'a'..=b'z' | b'~', ..] = &name[dot + 1..]
        && extension
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'~')
    {
        name = &name[..dot];
    }
    name
}

struct Version<'a> {
    epoch: &'a [u8],
    upstream: &'a [u8],
    release: Option<&'a [u8]>,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Self {
        let (epoch, rest) = text
            .split_once(':')
            .filter(|(epoch, _)| epoch.bytes().all(|byte| byte.is_ascii_digit()))
            .unwrap_or(("", text));
        let parts = rest.rsplit_once('-');
        Self {
            epoch: epoch.as_bytes(),
            upstream: parts.map_or(rest, |(upstream, _)| upstream).as_bytes(),
            release: parts.map(|(_, release)| release.as_bytes()),
        }
    }
}

fn take_while<'a>(text: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|byte| wanted(byte)).count());
    taken
}

/// Numbers may be longer than any integer type.
fn compare_numbers(mut a: &[u8], mut b: &[u8]) -> Ordering {
    take_while(&mut a, |&digit| digit == b'0');
    take_while(&mut b, |&digit| digit == b'0');
    (a.len(), a).cmp(&(b.len(), b))
}

fn compare_leading_numbers(a: &mut &[u8], b: &mut &[u8]) -> Ordering {
    compare_numbers(
        take_while(a, u8::is_ascii_digit),
        take_while(b, u8::is_ascii_digit),
    )
}

fn compare_dpkg(mut a: &[u8], mut b: &[u8]) -> Ordering {
    // A tilde sorts before the end of the text, and letters before all other characters.
    let ranks = |text: &mut &[u8]| {
        let ranks =
            take_while(text, |byte| !byte.is_ascii_digit())
                .iter()
                .map(|&byte| match byte {
                    b'~' => -1,
                    _ if byte.is_ascii_alphabetic() => i32::from(byte),
                    _ => i32::from(byte) + 256,
                });
        ranks.chain([0]).collect::<Vec<_>>()
    };
    let mut order = Equal;
    while order == Equal && !(a.is_empty() && b.is_empty()) {
        order = ranks(&mut a)
            .cmp(&ranks(&mut b))
            .then_with(|| compare_leading_numbers(&mut a, &mut b));
    }
    order
}

/// What comes next in an rpm version, in ascending order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Segment<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a [u8]),
    /// The count of significant digits, and those digits.
    Number(usize, &'a [u8]),
}

impl<'a> Segment<'a> {
    fn take(text: &mut &'a [u8]) -> Self {
        take_while(text, |byte| {
            !byte.is_ascii_alphanumeric() && !b"~^".contains(byte)
        });
        match text.first() {
            Some(b'0'..=b'9') => {
                take_while(text, |&digit| digit == b'0');
                let digits = take_while(text, u8::is_ascii_digit);
                Self::Number(digits.len(), digits)
            }
            Some(b'a'..=b'z' | b'A'..=b'Z') => {
                Self::Letters(take_while(text, u8::is_ascii_alphabetic))
            }
            _ => match text.split_off_first() {
                Some(b'~') => Self::Tilde,
                Some(_) => Self::Caret,
                None => Self::End,
            },
        }
    }
}

fn compare_rpm(mut a: &[u8], mut b: &[u8]) -> Ordering {
    let mut order = Equal;
    while order == Equal && !(a.is_empty() && b.is_empty()) {
        order = Segment::take(&mut a).cmp(&Segment::take(&mut b));
    }
    order
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    /// Few characters, so that two versions often share a beginning.
    const DPKG: &str = "([01]:)?[01][019aZ.+~]{0,4}(-[01a+~]{1,2})?";
    const RPM: &str = "([01]:)?[01][019aZ._~^]{0,4}-[01a~^]{1,2}";

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn agrees_with_dpkg(a in DPKG, b in DPKG) {
            let relation = match Manager::Dpkg.compare(&a, &b) {
                Less => "lt",
                Equal => "eq",
                Greater => "gt",
            };
            let dpkg = Command::new("dpkg").args(["--compare-versions", &a, relation, &b]).status();
            prop_assert!(dpkg.unwrap().success());
        }

        #[test]
        fn agrees_with_ls(names in prop::collection::btree_set("[01a][019aZ._~-]{0,4}", 12)) {
            let directory = tempfile::tempdir().unwrap();
            let mut names: Vec<_> = names.into_iter().map(|name| name + ".rules").collect();
            for name in &names {
                std::fs::write(directory.path().join(name), "").unwrap();
            }
            let ls = Command::new("ls").arg("-1v").arg(directory.path()).output().unwrap();
            names.sort_by(|a, b| compare_file_names(a.as_bytes(), b.as_bytes()));
            prop_assert_eq!(String::from_utf8(ls.stdout).unwrap(), names.join("\n") + "\n");
        }

        #[test]
        fn agrees_with_rpm(a in RPM, b in RPM) {
            let script = format!("%{{lua: print(rpm.vercmp('{a}', '{b}'))}}");
            let rpm = Command::new("rpm").args(["--eval", &script]).output().unwrap();
            let order = Manager::Rpm.compare(&a, &b) as i8;
            prop_assert_eq!(String::from_utf8(rpm.stdout).unwrap(), format!("{order}\n"));
        }
    }
}
