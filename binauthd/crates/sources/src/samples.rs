//! Tests on files that other projects publish, which are not ours to commit. They run with
//! `BINAUTH_SAMPLES=DIRECTORY cargo test samples -- --ignored`.

use std::{cmp::Ordering, env, fs, path::PathBuf};

use binauth_policy::{
    Origin,
    software::{Manager, Purl, advisory::Matcher},
};
use serde_json::Value;

use crate::{
    lists::{Format, List},
    osv,
};

fn sample(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("BINAUTH_SAMPLES").expect("BINAUTH_SAMPLES is set")).join(name)
}

#[test]
#[ignore = "needs BINAUTH_SAMPLES"]
fn lists() {
    // Records, bans and skipped entries.
    for (format, name, expected) in [
        (
            Format::Fapolicyd,
            "fapolicyd/analyzer-demo.trust",
            [2, 0, 0],
        ),
        (
            Format::Fapolicyd,
            "fapolicyd/shipped-empty.trust",
            [0, 0, 0],
        ),
        (Format::Sha256sum, "keylime/allowlist-sha256", [1, 0, 0]),
        (Format::Ima, "keylime/ima-log-sha256", [1, 0, 1]),
        (
            Format::Keylime,
            "keylime/ima-allowlist-short.txt",
            [0, 0, 22],
        ),
        (
            Format::Keylime,
            "keylime/runtime-policy-test.json",
            [0, 0, 22],
        ),
        (
            Format::Keylime,
            "keylime/runtime-policy-test-signed.json",
            [0, 0, 22],
        ),
        (
            Format::Santa,
            "santa/sync_ruledownload_batch1.json",
            [0, 1, 2],
        ),
        (
            Format::Santa,
            "santa/sync_ruledownload_with_cel_1.json",
            [0, 0, 2],
        ),
    ] {
        let mut list = List::new(format, None);
        list.read(&sample(name)).unwrap();
        assert_eq!(
            [list.records.len(), list.bans.len(), list.omitted.len()],
            expected,
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs BINAUTH_SAMPLES"]
fn version_orders() {
    for (manager, name) in [(Manager::Dpkg, "debian"), (Manager::Rpm, "redhat")] {
        let text = fs::read_to_string(sample(&format!("versions/{name}-versions.txt"))).unwrap();
        for line in text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            let words: Vec<_> = line.split(' ').collect();
            let sign = match manager.compare(words[0], words[2]) {
                Ordering::Less => "<",
                Ordering::Equal => "=",
                Ordering::Greater => ">",
            };
            assert_eq!(sign, words[1], "{name}: {line}");
        }
    }
}

#[test]
#[ignore = "needs BINAUTH_SAMPLES"]
fn package_urls() {
    for kind in ["deb", "rpm"] {
        let text = fs::read(sample(&format!("versions/purl-{kind}-test.json"))).unwrap();
        let suite: Value = serde_json::from_slice(&text).unwrap();
        for case in suite["tests"].as_array().unwrap() {
            let (Some(input), expected) = (case["input"].as_str(), &case["expected_output"]) else {
                continue;
            };
            // The suite wants an upper-case qualifier refused by one test and folded by another.
            if case["expected_failure"] == true {
                continue;
            }
            let purl: Purl = input.parse().unwrap();
            match expected.as_str() {
                Some(canonical) => assert_eq!(purl.to_string(), canonical),
                None => assert_eq!(
                    [
                        &expected["namespace"],
                        &expected["name"],
                        &expected["version"]
                    ],
                    [&purl.vendor, &purl.name, &purl.version]
                ),
            }
        }
    }
}

#[test]
#[ignore = "needs BINAUTH_SAMPLES"]
fn a_debian_advisory() {
    let mut advisories = Vec::new();
    let skipped = osv::read(&[sample("osv")], &mut |advisory| advisories.push(advisory)).unwrap();
    assert!(skipped.is_empty());
    let hits = |version: &str| {
        let origin = Origin::new(format!("pkg:deb/debian/intel-microcode@{version}"), "dpkg");
        let mut matcher = Matcher::new([&origin].into_iter(), &["12".into()]);
        matcher.consider(&advisories[0]);
        matcher.findings.len()
    };
    assert_eq!(
        (hits("3.20230808.1~deb11u1"), hits("3.20230808.1~deb12u1")),
        (1, 0)
    );
}
