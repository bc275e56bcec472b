//! Importing fapolicyd's rules. Its package is only unpacked, since installing it would start it.

use std::{collections::BTreeSet, fs, os::unix::fs::symlink, path::Path};

use proptest::{collection::vec, prelude::*, sample::select};
use xtask::{archive::Archive, platform::Platform};

use crate::{
    seeded,
    shell::{IMPORT, sh},
};

/// `<a>` to `<f>` in `text` stand for digests that repeat that letter.
fn with_digests(text: &str) -> String {
    ('a'..='f').fold(text.into(), |text: String, letter| {
        text.replace(&format!("<{letter}>"), &letter.to_string().repeat(64))
    })
}

/// The letters of the digests that are allowed, and of those that are banned; and the messages.
fn import(directory: &Path, what: &str) -> (String, String, String) {
    let ended = sh(directory, &format!("{IMPORT} fapolicyd {what}"));
    assert_eq!(
        ended.code,
        i32::from(ended.stderr.contains("skipped")),
        "{}",
        ended.stderr
    );
    let letters = |digests: BTreeSet<&str>| digests.iter().map(|digest| &digest[..1]).collect();
    let allowed = ended
        .lines
        .iter()
        .map(|line| line["sha256"].as_str().unwrap());
    let banned = (ended.stderr.lines()).filter_map(|line| line.strip_prefix("binauth: would ban "));
    (
        letters(allowed.collect()),
        letters(banned.collect()),
        ended.stderr.clone(),
    )
}

fn write(directory: &Path, name: &str, text: &str) {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, with_digests(text) + "\n").unwrap();
}

#[test]
fn the_first_rule_to_match_decides() {
    const FIRST: &str = "an earlier rule decides first";
    let directory = tempfile::tempdir().unwrap();
    for (rules, allowed, banned, said) in [
        (
            "allow perm=any all : filehash=<a>,<b>|deny_log perm=any all : sha256hash=<c>",
            "ab",
            "c",
            "",
        ),
        (
            "%bad=<a>, <b>|deny perm=execute all : filehash=%bad # why",
            "",
            "ab",
            "",
        ),
        (
            "deny all : filehash=<a>|deny perm=any all : filehash=<a>",
            "",
            "a",
            "",
        ),
        (
            "allow perm=any all : filehash=<a>|deny perm=any all : filehash=<a>,<b>",
            "a",
            "b",
            FIRST,
        ),
        (
            "deny perm=execute all : all|allow perm=any all : filehash=<a>",
            "",
            "",
            FIRST,
        ),
        (
            "allow perm=any all : all|deny perm=any all : filehash=<a>",
            "",
            "",
            FIRST,
        ),
        (
            "deny perm=any uid=7 : filehash=<a>|allow perm=any all : filehash=<a>,<b>",
            "b",
            "",
            FIRST,
        ),
        // Opening is still to be decided, and no file runs unopened.
        (
            "allow perm=execute all : all|deny perm=any all : filehash=<a>",
            "",
            "a",
            "line 1",
        ),
        (
            "deny perm=any uid=7 : all|allow perm=execute all : filehash=<a>",
            "a",
            "",
            "line 1",
        ),
        (
            "allow perm=open all : filehash=<a>",
            "",
            "",
            "opened, not run",
        ),
        (
            "allow perm=any all : filehash=<a> dir=/opt/",
            "",
            "",
            "not about digests alone",
        ),
        (
            "deny perm=any all : filehash=<a><a>,<b>",
            "",
            "b",
            "not SHA-256",
        ),
        (
            "deny perm=any all : filehash=%absent",
            "",
            "",
            "not defined",
        ),
        (
            "%a=<a>|%a=<b>|deny perm=any all : filehash=%a",
            "",
            "a",
            "defined twice",
        ),
        (
            "allowed perm=any all : filehash=<a>",
            "",
            "",
            "not an entry",
        ),
    ] {
        write(directory.path(), "rules", &rules.replace('|', "\n"));
        let found = import(directory.path(), "rules");
        assert_eq!((&*found.0, &*found.1), (allowed, banned), "{rules}");
        assert!(found.2.contains(said), "{rules}: {}", found.2);
        assert_eq!(found.2.contains("skipped"), !said.is_empty(), "{rules}");
    }
}

#[test]
fn the_whole_configuration_is_read_as_fapolicyd_reads_it() {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("fapolicyd.conf", "permissive = 0"),
        ("fapolicyd.trust", "/absent/a 1 <a>"),
        ("trust.d/deep/old.rpmsave", "/absent/b 1 <b>"),
        ("rules.d/9-sets.rules", "%bad=<c>"),
        ("rules.d/10-bans.rules", "deny perm=any all : filehash=%bad"),
        ("compiled.rules.prev", "allow perm=any all : filehash=<d>"),
    ] {
        write(directory.path(), name, text);
    }
    let (allowed, banned, said) = import(directory.path(), ".");
    assert_eq!(
        (&*allowed, &*banned, said.contains("skipped")),
        ("ab", "c", false)
    );

    write(
        directory.path(),
        "trust.d/rule",
        "allow perm=any all : filehash=<e>",
    );
    write(
        directory.path(),
        "rules.d/1.rules.disabled",
        "allow perm=any all : filehash=<f>",
    );
    let (allowed, _, said) = import(directory.path(), ".");
    assert_eq!(allowed, "ab");
    assert!(
        said.contains("trust.d/rule, line 1") && said.contains("1.rules.disabled"),
        "{said}"
    );
}

/// A file's name, whether it is a link, and its rule.
fn rules_file() -> impl Strategy<Value = (String, bool, String)> {
    let places = select(vec!["", "", "", "", "", "", "", ".", "old/", "a "]);
    let endings = select(vec!["", "", "", "", "", "", ".disabled", ".rpmsave", "~"]);
    let name = (places, "[0-2a]{1,3}[-._~]?[aB1]?", endings)
        .prop_map(|(place, stem, ending)| format!("{place}{stem}.rules{ending}"));
    let rule = "(allow|deny) perm=any all : sha256hash=<[a-c]>";
    (name, any::<bool>(), rule)
}

#[test]
fn a_directory_of_rules_means_what_fagenrules_makes_of_it() {
    let archive = Archive::of(Platform::MAIN.system);
    let debs = archive.download(&["fapolicyd".into()]).unwrap();
    let tools = tempfile::tempdir().unwrap();
    // The script's paths are fixed, and it ends by signalling the daemon.
    let unpack = format!(
        "dpkg-deb --extract {}/fapolicyd_*.deb .
        sed 's|/etc/fapolicyd|.|; /^chgrp /d; s/pidof fapolicyd/:/' usr/sbin/fagenrules >fagenrules",
        debs.display()
    );
    assert_eq!(sh(tools.path(), &unpack).code, 0);
    proptest!(seeded(40), |(files in vec(rules_file(), 4..10))| {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        write(root, "rules.d/empty.rules", "# nothing");
        for (number, (name, is_link, rule)) in files.iter().enumerate() {
            let name = format!("rules.d/{name}");
            write(root, &name, rule);
            if *is_link {
                let target = root.join(format!("target-{number}"));
                fs::rename(root.join(&name), &target).unwrap();
                symlink(target, root.join(name)).unwrap();
            }
        }
        sh(root, &format!("sh {}/fagenrules >&2", tools.path().display()));
        let compiled = fs::read_to_string(root.join("compiled.rules")).unwrap();
        let first_is = |decision| {
            let first = |letter| compiled.lines().find(|line| line.contains(&format!("hash={letter}")));
            ('a'..='c')
                .filter(|&letter| first(letter).is_some_and(|line| line.starts_with(decision)))
                .collect::<String>()
        };
        let (allowed, banned, _) = import(root, "rules.d");
        prop_assert_eq!((allowed, banned), (first_is("allow"), first_is("deny")));
    });
}
