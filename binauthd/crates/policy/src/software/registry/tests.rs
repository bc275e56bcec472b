use std::process::Command;

use proptest::prelude::*;
use test_support::seeded;

use super::*;

/// Versions in ascending order. `=` joins equal ones.
fn assert_ascending(registry: Registry, versions: &str) {
    let ranked = versions.split_whitespace().enumerate();
    let ranked = ranked.flat_map(|(rank, equals)| equals.split('=').map(move |one| (rank, one)));
    for (rank_a, a) in ranked.clone() {
        for (rank_b, b) in ranked.clone() {
            assert_eq!(registry.compare(a, b), rank_a.cmp(&rank_b), "{a} and {b}");
        }
    }
}

#[test]
fn each_registry_has_its_own_order() {
    assert_ascending(
        Registry::PyPi,
        "0.1-bulbasaur 1.0.dev1 1.0a1 1.0RC1=1.0c1 1.0=1.0.0=v1 1.0+cpu 1.0.post1=1.0-1 1.9 1.10 1!0.1",
    );
    assert_ascending(
        Registry::Npm,
        "1.0.0-2 1.0.0-10 1.0.0-beta 1.0.0-beta.2 1.0.0-beta.11 1.0.0=1.0=1.0.0+build 1.9.0 1.10.0",
    );
    assert_ascending(
        Registry::Go,
        "v0.0.0-20210101000000-abcdef123456 0.0.0-20220101000000-0123456789ab 1.21.0-0 1.21.0-rc.2 \
         v1.21.0=1.21.0 v2.0.0+incompatible=2.0.0",
    );
    assert_ascending(
        Registry::Maven,
        "2.0-beta9=2.0b9 2.0.M1 2.0-rc1=2.0.CR1 2.0-SNAPSHOT 2=2.0.Final=2.0.0.RELEASE 2.0-sp1 \
         2.0-jre 2.0-1 2.0.1 2.10",
    );
}

#[test]
fn names_become_ids_and_back() {
    for (registry, name, id) in [
        (Registry::PyPi, "Zope_.Event", "pkg:pypi/zope-event@1"),
        (Registry::Npm, "@babel/core", "pkg:npm/%40babel/core@1"),
        (Registry::Maven, "org.a:B", "pkg:maven/org.a/B@1"),
        (Registry::Go, "a.io/B/v2", "pkg:golang/a.io/B/v2@1"),
    ] {
        let made = registry.id(name, "1").unwrap();
        assert_eq!(made.to_string(), id);
        assert_eq!(registry.name_of(&made), registry.normalise(name));
    }
    assert_eq!(Registry::Npm.id("", "1"), None);
    assert_eq!(Registry::Npm.id(&"a".repeat(2000), "1"), None);
}

const MAVEN: &str = "[12]([.-]?(0|1|10|a|b|m|RC|cr|Final|ga|sp|SNAPSHOT|jre)){0,4}";

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(1) })]

    /// Maven's class prints how each of its arguments compares with the next.
    #[test]
    fn agrees_with_maven(mut versions in prop::collection::vec(MAVEN, 3000)) {
        xtask::setup::apt_install(&["default-jre-headless", "libmaven3-core-java"]).unwrap();
        // Neighbours then share a beginning.
        versions[1000..].sort();
        let maven = Command::new("java")
            .args(["-cp", "/usr/share/java/maven3-artifact.jar"])
            .arg("org.apache.maven.artifact.versioning.ComparableVersion")
            .args(&versions)
            .output();
        let printed = String::from_utf8(maven.unwrap().stdout).unwrap();
        let lines: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("   ")).collect();
        assert_eq!(lines.len(), versions.len() - 1);
        for (pair, line) in versions.windows(2).zip(lines) {
            let sign = ["<", "==", ">"][(maven::compare(&pair[0], &pair[1]) as i8 + 1) as usize];
            if line != format!("{} {sign} {}", pair[0], pair[1]) {
                return Err(TestCaseError::fail(line.to_owned()));
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn any_two_texts_have_an_order(a in "[0-9a-cv.+!é-]{0,24}", b in "[0-9a-cv.+!é-]{0,24}") {
        for registry in Registry::ALL {
            prop_assert_eq!(registry.compare(&a, &b), registry.compare(&b, &a).reverse());
            prop_assert!(registry.compare(&a, &a).is_eq());
        }
    }
}
