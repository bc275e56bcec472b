//! Holds the modules that were loaded before enforcement against the policy. Their files may be
//! gone with the initramfs, so this goes by name.

use std::{collections::BTreeSet, fs};

use binauth_kernel::watch::EarlyModules;
use binauth_policy::{Policy, Record, module::is_module};

pub(super) fn loaded() -> BTreeSet<String> {
    let list = fs::read_to_string("/proc/modules").unwrap_or_default();
    let names = list.lines().filter_map(|line| line.split(' ').next());
    names.map(String::from).collect()
}

fn name_of(record: &Record) -> Option<String> {
    let path = record.path.as_path();
    let file = is_module(path).then(|| path.file_name()?.to_str())??;
    Some(file.rsplit_once(".ko")?.0.replace('-', "_"))
}

pub(super) fn judge(early: &BTreeSet<String>, policy: &Policy) -> EarlyModules {
    if early.is_empty() {
        return EarlyModules::Unenrolled(Vec::new());
    }
    let mut unenrolled = early.clone();
    for record in policy.records() {
        if let Some(name) = name_of(record).filter(|_| !policy.is_banned(record.sha256)) {
            unenrolled.remove(&name);
        }
    }
    if unenrolled.len() > early.len() / 2 {
        // As on a virtual machine whose kernel comes from outside.
        return EarlyModules::Undecided("most of the running kernel's modules are not enrolled");
    }
    EarlyModules::Unenrolled(unenrolled.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use binauth_policy::{Digest, Item, testing::policy};

    use super::*;

    #[test]
    fn names_count_only_where_most_of_the_kernels_modules_are_enrolled() {
        let unenrolled = |policy: &Policy| {
            let early = ["dm_mod", "ext4", "stray"].map(String::from).into();
            match judge(&early, policy) {
                EarlyModules::Unenrolled(names) => Some(names.join(" ")),
                EarlyModules::Undecided(_) => None,
            }
        };
        assert_eq!(
            unenrolled(&policy(&[("/m/other.ko", ""), ("/bin/ext4", "")])),
            None
        );
        let mut both = policy(&[("/m/dm-mod.ko.xz", "a"), ("/m/ext4.ko", "b")]);
        assert_eq!(unenrolled(&both).unwrap(), "stray");
        both.items.insert(Item::Ban(Digest::of(b"b")));
        assert_eq!(unenrolled(&both), None);
    }
}
