//! fapolicyd's rules. Those about digests alone, for every subject, have an equivalent here, unless
//! an earlier rule decides first.

use binauth_policy::Digest;

use super::{
    List, MALFORMED, Parsed,
    fapolicyd_state::{Permission, RulesSoFar},
    parse_digest,
};

const NO_EQUIVALENT: &str = "a rule that is not about digests alone, for everyone";
const UNREACHED: &str = "an earlier rule decides first";

const ANY: &[Permission] = &[Permission::Open, Permission::Execute];

impl RulesSoFar {
    fn verdict(&self, permission: Permission, digest: Option<Digest>) -> Option<bool> {
        let of = |digest| self.verdicts.get(&(permission, digest)).copied();
        of(digest).or_else(|| of(None))
    }

    /// Returns whether the rule is the first to match for any of its permissions.
    fn decide(&mut self, rule: &Rule<'_>, digest: Option<Digest>) -> bool {
        let mut is_reached = false;
        for &permission in rule.permissions {
            if self.verdict(permission, digest).is_none() {
                self.verdicts.insert((permission, digest), rule.allows);
                is_reached = true;
            }
        }
        is_reached
    }

    /// The digests in a value such as `A,B` or `%name`.
    fn digests(&self, value: &str) -> Result<Vec<Result<Digest, &'static str>>, &'static str> {
        let value = match value.strip_prefix('%') {
            Some(name) => self
                .sets
                .get(name)
                .ok_or("its set is not defined before it")?,
            None => value,
        };
        let items = value.split(',').map(|item| item.trim().trim_matches('"'));
        let digests: Vec<_> = items
            .filter(|item| !item.is_empty())
            .map(|item| parse_digest(item.as_bytes()))
            .collect();
        if digests.is_empty() {
            Err(MALFORMED)
        } else {
            Ok(digests)
        }
    }
}

/// `DECISION [perm=PERMISSION] SUBJECT... : OBJECT...`
struct Rule<'a> {
    allows: bool,
    permissions: &'static [Permission],
    /// The value of its `filehash`, which was called `sha256hash` before fapolicyd 1.4.2.
    digests: Option<&'a str>,
    /// Whether it asks anything else of the subject or the object.
    has_conditions: bool,
}

impl<'a> Rule<'a> {
    fn parse(line: &'a str) -> Result<Self, &'static str> {
        let mut words = line
            .split_whitespace()
            .take_while(|word| !word.starts_with('#'));
        let decision = words.next().unwrap_or_default();
        let (verb, report) = decision.split_once('_').unwrap_or((decision, "log"));
        if !matches!(
            (verb, report),
            ("allow" | "deny", "audit" | "syslog" | "log")
        ) {
            return Err(MALFORMED);
        }
        let mut rule = Self {
            allows: verb == "allow",
            permissions: &[Permission::Open],
            digests: None,
            has_conditions: false,
        };
        let is_digest = |key: &str| {
            ["filehash", "file_hash", "sha256hash"].contains(&&*key.to_ascii_lowercase())
        };
        let mut is_whole = false;
        for word in words {
            match word.split_once('=') {
                None if word == ":" => {}
                None if word == "all" => {}
                Some(("perm", "open")) => {}
                Some(("perm", "execute")) => rule.permissions = &[Permission::Execute],
                Some(("perm", "any")) => rule.permissions = ANY,
                Some((key, value)) if is_digest(key) && rule.digests.is_none() => {
                    rule.digests = Some(value);
                }
                _ => rule.has_conditions = true,
            }
            is_whole = word != ":" && !word.starts_with("perm=");
        }
        if is_whole { Ok(rule) } else { Err(MALFORMED) }
    }
}

/// A trust file's lines start with a path, and a dump's with the name of a database.
pub(super) fn is_rule(line: &[u8]) -> bool {
    line.starts_with(b"%") || line.starts_with(b"allow") || line.starts_with(b"deny")
}

pub(super) fn read(line: &[u8], list: &mut List) -> Parsed {
    let line = String::from_utf8_lossy(line);
    let earlier = &mut list.earlier_rules;
    if let Some(set) = line.strip_prefix('%') {
        let (name, values) = set.split_once('=').ok_or(MALFORMED)?;
        let values = values.split_once(" #").map_or(values, |(values, _)| values);
        let known = earlier
            .sets
            .entry(name.trim().into())
            .or_insert(values.into());
        // Packages add file types to a set with `+=`.
        let is_sound = known == values || name.ends_with('+');
        return is_sound.then_some(()).ok_or("its set is defined twice");
    }
    let rule = Rule::parse(&line)?;
    let Some(value) = rule.digests else {
        if !rule.has_conditions {
            earlier.decide(&rule, None);
        }
        return Err(NO_EQUIVALENT);
    };
    let digests = earlier.digests(value)?;
    if rule.has_conditions {
        if !rule.allows {
            earlier.partly_denied.extend(digests.iter().flatten());
        }
        return Err(NO_EQUIVALENT);
    }
    let mut parsed = Ok(());
    for digest in digests {
        parsed = parsed.and(digest.and_then(|digest| apply(&rule, digest, list)));
    }
    parsed
}

fn apply(rule: &Rule<'_>, digest: Digest, list: &mut List) -> Parsed {
    let earlier = &mut list.earlier_rules;
    let is_denied = earlier.partly_denied.contains(&digest)
        || ANY
            .iter()
            .any(|&permission| earlier.verdict(permission, Some(digest)) == Some(false));
    let is_reached = earlier.decide(rule, Some(digest));
    if !rule.allows {
        let has_ban =
            |&permission| earlier.verdicts.get(&(permission, Some(digest))) == Some(&false);
        if !ANY.iter().any(has_ban) {
            return Err(UNREACHED);
        }
        list.bans.extend(is_reached.then_some(digest));
    } else if !rule.permissions.contains(&Permission::Execute) {
        return Err("it lets a file be opened, not run");
    } else if is_denied {
        return Err(UNREACHED);
    } else {
        list.allow_anywhere(digest);
    }
    Ok(())
}
