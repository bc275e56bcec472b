//! The names of systemd units, and those of their cgroups.

use serde::Deserialize;

use crate::CgroupPattern;

const WITH_CGROUP: [&str; 6] = ["service", "scope", "slice", "socket", "mount", "swap"];
const WITHOUT_CGROUP: [&str; 5] = ["timer", "target", "path", "device", "automount"];
/// systemd puts `_` before a cgroup's name that could pass for a file of one of these.
const CONTROLLERS: [&str; 13] = [
    "cpu",
    "cpuacct",
    "cpuset",
    "io",
    "blkio",
    "memory",
    "devices",
    "pids",
    "bpf-firewall",
    "bpf-devices",
    "bpf-foreign",
    "bpf-socket-bind",
    "bpf-restrict-network-interfaces",
];
const MAX_LEN: usize = 255;

/// A systemd unit, in whatever slice it is. A name with a [flaw](Self::flaw) is read too, since a
/// host must go on enforcing the configuration and the bundle that it has.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct UnitPattern {
    /// With its type, as in `nginx.service`.
    pub name: String,
    pub(crate) cgroup: CgroupPattern,
}

impl TryFrom<String> for UnitPattern {
    type Error = &'static str;

    fn try_from(unit: String) -> Result<Self, Self::Error> {
        if unit.contains('/') {
            return Err("expected a unit's name; paths go under `cgroups`");
        }
        // As systemctl does.
        let has_type = unit
            .rsplit_once('.')
            .is_some_and(|(_, kind)| WITH_CGROUP.contains(&kind) || WITHOUT_CGROUP.contains(&kind));
        let name = if has_type {
            unit.clone()
        } else {
            unit + ".service"
        };
        let (stem, kind) = name.rsplit_once('.').unwrap_or_default();
        let is_escaped = name.starts_with(['_', '.'])
            || name.starts_with("cgroup.")
            || CONTROLLERS.contains(&stem);
        let escape = if is_escaped { "_" } else { "" };
        // A template stands for its instances.
        let instances = if stem.ends_with('@') { "*" } else { "" };
        let cgroup = format!("{escape}{stem}{instances}.{kind}").try_into()?;
        Ok(Self { name, cgroup })
    }
}

impl UnitPattern {
    /// Why no cgroup can ever belong to a unit of this name.
    pub fn flaw(&self) -> Option<&'static str> {
        let (stem, kind) = self.name.rsplit_once('.')?;
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":-_.\\@*".contains(&byte);
        let is_own_slice = stem.split('-').all(|name| !name.is_empty()) && !stem.contains('@');
        if !stem.bytes().all(is_allowed) {
            Some("a unit's name has only ASCII letters, digits and :-_.\\@, and no blank")
        } else if stem.is_empty() || stem.starts_with('@') || self.name.len() > MAX_LEN {
            Some("a unit's name has 1 to 255 characters, and does not start with @")
        } else if WITHOUT_CGROUP.contains(&kind) {
            Some("a unit of this type has no processes; name the service that it starts")
        } else if kind == "slice" && !is_own_slice {
            Some("a slice below the root is named by words with single dashes between")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    fn unit(text: &str) -> UnitPattern {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_unit_has_the_cgroup_that_systemd_gives_it() {
        for (text, cgroup) in [
            ("web", "web.service"),
            ("web@.service", "web@*.service"),
            ("a.b", "a.b.service"),
            ("a-*.slice", "a-*.slice"),
            ("io", "_io.service"),
            ("_a.scope", "__a.scope"),
        ] {
            assert_eq!(
                (unit(text).cgroup.as_str(), unit(text).flaw()),
                (cgroup, None)
            );
        }
        for text in [
            "a.timer",
            "a.target",
            "a.path",
            "a.service ",
            " a",
            "-.slice",
            "",
        ] {
            assert!(unit(text).flaw().is_some(), "{text}");
        }
    }

    #[test]
    fn the_names_that_systemd_refuses_have_a_flaw() {
        xtask::setup::apt_install(&["systemd"]).unwrap();
        let empty = tempfile::tempdir().unwrap();
        // Without a colon, which is allowed, but gives `verify` an alias.
        let names = r"([ab1_.@\\-]{0,4}|a[ é+,$~]|a{246,249})\.(service|slice)";
        proptest!(seeded(60), |(name in names.prop_filter("the root", |name| name != "-.slice"))| {
            let mut verify = Command::new("systemd-analyze");
            verify.args(["verify", "--man=no", "--", &name]).env("SYSTEMD_UNIT_PATH", empty.path());
            let said = verify.current_dir(&empty).output().unwrap().stderr;
            let said = String::from_utf8_lossy(&said);
            prop_assert_eq!(unit(&name).flaw().is_some(), said.contains("Invalid argument"), "{}", said);
        });
    }
}
