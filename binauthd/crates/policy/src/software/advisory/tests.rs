use serde_json::{Value, json};

use super::*;
use crate::{
    Origin,
    software::{
        Manager,
        distribution::Distribution,
        package::{Package, SOURCE_PACKAGE, SOURCE_VERSION},
    },
};

fn entry(ecosystem: &str, name: &str, events: Value) -> Value {
    json!({
        "package": {"ecosystem": ecosystem, "name": name},
        "ranges": [{"type": "GIT", "events": [{"introduced": "0"}]}, {"type": "ECOSYSTEM", "events": events}],
        "versions": ["77"],
    })
}

fn fixed_in(version: &str) -> Value {
    json!([{"introduced": "0"}, {"fixed": version}])
}

fn matched(origin: &Origin, release: &str, entries: &[Value]) -> Matcher {
    let record = json!({
        "id": "TEST-1", "aliases": null, "upstream": ["CVE-1"], "unknown": 1, "affected": entries,
    });
    let mut matcher = Matcher::new([origin].into_iter(), &[release.into()]);
    matcher.consider(&serde_json::from_value(record).unwrap());
    matcher
}

fn is_affected(origin: &Origin, release: &str, entry: Value) -> bool {
    !matched(origin, release, &[entry]).findings.is_empty()
}

fn from_source(id: &str, name: &str, version: &str) -> Origin {
    let mut origin = Origin::new(id, "test");
    origin.attributes.extend([
        (SOURCE_PACKAGE.into(), name.into()),
        (SOURCE_VERSION.into(), version.into()),
    ]);
    origin
}

#[test]
fn ranges_follow_dpkgs_order_in_any_sequence() {
    let events = json!([
        {"last_affected": "5"}, {"fixed": "2-1"}, {"introduced": "4"}, {"introduced": "0"},
        {"introduced": "1:0"}, {"limit": "2:0"},
    ]);
    let affected = |version: &str| {
        let origin = Origin::new(format!("pkg:deb/debian/a@{version}"), "file");
        is_affected(&origin, "12", entry("Debian:12", "a", events.clone()))
    };
    for version in ["0~1", "2-1~deb12u1", "4", "5", "77", "1:1"] {
        assert!(affected(version), "{version}");
    }
    for version in ["2-1", "2-1+b1", "4~rc1", "5-1", "10", "2:0"] {
        assert!(!affected(version), "{version}");
    }
}

#[test]
fn debian_advisories_name_the_source_package() {
    let origin = from_source("pkg:deb/debian/libfoo1@1:9", "foo", "1");
    let affected = |name| is_affected(&origin, "12", entry("Debian:12", name, fixed_in("2")));
    assert_eq!(["foo", "libfoo1"].map(affected), [true, false]);
}

#[test]
fn a_signed_package_is_matched_by_what_it_was_built_from() {
    let affected = |source: &str, fixed| {
        let package = Package {
            manager: Manager::Dpkg,
            name: "image".into(),
            version: "9".into(),
            architecture: "amd64".into(),
            source_name: source.into(),
            source_version: "6.1.176+1".into(),
            built_using: "other (= 1), linux (= 6.1.176-1)".into(),
        };
        let origin = Origin {
            id: "pkg:deb/debian/image@9".into(),
            ..package.origin(&Distribution::default())
        };
        is_affected(&origin, "12", entry("Debian:12", "linux", fixed_in(fixed)))
    };
    assert!(affected("linux-signed-amd64", "6.1.176-2"));
    assert!(!affected("linux-signed-amd64", "6.1.176-1"));
    assert!(!affected("links-statically", "6.1.176-2"));
}

#[test]
fn rpm_advisories_count_the_epoch_where_it_is_known() {
    let origin = from_source(
        "pkg:rpm/rhel/perl-Errno@1.30-481?epoch=1",
        "perl",
        "5.32.1-481",
    );
    let affected = |name, fixed| {
        let ecosystem = "Red Hat:enterprise_linux:9::baseos";
        is_affected(&origin, "9.4", entry(ecosystem, name, fixed_in(fixed)))
    };
    assert!(affected("perl-Errno", "1:1.30-482"));
    assert!(!affected("perl-Errno", "0:4.0-1"));
    assert!(affected("perl", "4:5.32.1-482"));
    assert!(!affected("perl", "4:5.32.1-481"));
}

#[test]
fn an_entry_speaks_only_for_its_distribution_and_release() {
    let euler =
        Distribution::parse("ID=\"openEuler\"\nVERSION=\"22.03 (LTS-SP4)\"\nVERSION_ID=22.03");
    let euler = euler.advisory_release();
    // The ecosystems that cover the platform, and then those that do not.
    for (platform, release, own, others) in [
        (
            "deb/debian",
            "12",
            "Debian:12|Debian",
            "Debian:11|Debian:sid|Ubuntu:12|PyPI",
        ),
        ("deb/debian", "", "Debian:sid|Debian", "Debian:12"),
        ("deb/debian", "bookworm", "Debian", "Debian:12"),
        ("deb/linuxmint", "22", "", "Ubuntu:24.04:LTS|Debian"),
        ("rpm/debian", "12", "", "Debian:12"),
        (
            "deb/ubuntu",
            "22.04",
            "Ubuntu:22.04:LTS|Ubuntu:Pro:22.04:LTS",
            "Ubuntu:22.10|Ubuntu:Pro:FIPS-updates:22.04:LTS|Ubuntu:22.04:LTS:for:NVIDIA:BlueField",
        ),
        (
            "deb/ubuntu",
            "Pro:FIPS:20.04:LTS",
            "Ubuntu:Pro:FIPS:20.04:LTS",
            "Ubuntu:20.04:LTS",
        ),
        (
            "rpm/rocky",
            "9.4",
            "Rocky Linux:9",
            "Rocky Linux:8|AlmaLinux:9",
        ),
        (
            "rpm/rhel",
            "10.1",
            "Red Hat:enterprise_linux:10.0|Red Hat:enterprise_linux:10::crb",
            "Red Hat:enterprise_linux_eus:10.0|Red Hat:openstack:10::el7",
        ),
        (
            "rpm/rhel",
            "rhel_eus:9.4",
            "Red Hat:rhel_eus:9.4::baseos",
            "Red Hat:rhel_eus:9.2::baseos",
        ),
        (
            "rpm/sles",
            "15.5",
            "SUSE:Linux Enterprise Module for Python 3 15 SP5|SUSE:Linux Enterprise Server 15 SP5-LTSS",
            "SUSE:Linux Enterprise Server 15 SP6|SUSE:Linux Enterprise Server 15-LTSS|SUSE:Linux Micro 15.5",
        ),
        (
            "rpm/sles",
            "16.0",
            "SUSE:Linux Enterprise Server 16.0",
            "SUSE:Linux Enterprise Server 16.1",
        ),
        (
            "rpm/opensuse-leap",
            "15.6",
            "openSUSE:Leap 15.6|openSUSE:Leap 15.6 NonFree",
            "openSUSE:Tumbleweed|openSUSE:Leap 15.5",
        ),
        (
            "rpm/opensuse-tumbleweed",
            "20260101",
            "openSUSE:Tumbleweed",
            "openSUSE:Leap 15.6",
        ),
        (
            "rpm/openeuler",
            &euler,
            "openEuler:22.03-LTS-SP4",
            "openEuler:22.03-LTS",
        ),
    ] {
        let origin = Origin::new(format!("pkg:{platform}/a@1"), "test");
        for (ecosystems, covers) in [(own, true), (others, false)] {
            for ecosystem in ecosystems.split_terminator('|') {
                let matcher = matched(&origin, release, &[entry(ecosystem, "a", fixed_in("2"))]);
                let is_covered = matcher.platforms.values().all(|&is_covered| is_covered);
                assert_eq!(
                    [
                        is_covered,
                        matcher.findings.len() == 1,
                        matcher.foreign == 0
                    ],
                    [covers; 3],
                    "{ecosystem} on {platform} {release}"
                );
            }
        }
    }
}

#[test]
fn a_finding_has_its_cves_and_any_entrys_fix() {
    let origin = Origin::new("pkg:deb/ubuntu/a@1", "test");
    let entries = [
        entry("Ubuntu:Pro:22.04:LTS", "a", fixed_in("2")),
        entry("Ubuntu:22.04:LTS", "a", json!([{"introduced": "0"}])),
    ];
    let (_, finding) = matched(&origin, "22.04", &entries)
        .findings
        .pop_first()
        .unwrap();
    assert_eq!(
        (finding.upstream, finding.fixed),
        (vec!["CVE-1".into()], Some("2".into()))
    );
}

#[test]
fn an_entry_without_versions_does_not_pass_for_unaffected() {
    let origin = Origin::new("pkg:deb/debian/a@3", "test");
    let mut entry = entry("Debian:12", "a", fixed_in("2"));
    entry["versions"] = Value::Null;
    assert_eq!(matched(&origin, "12", &[entry.clone()]).undecided.len(), 0);
    entry["ranges"][1]["type"] = "SEMVER".into();
    assert_eq!(matched(&origin, "12", &[entry]).undecided.len(), 1);
}

#[test]
fn a_registrys_advisories_use_its_names_and_its_order() {
    for (ecosystem, name, id, range, before, fixed) in [
        (
            "PyPI",
            "Py_YAML",
            "pypi/py-yaml",
            "ECOSYSTEM",
            "5.4rc1",
            "5.4",
        ),
        (
            "npm",
            "@a/b",
            "npm/%40a/b",
            "SEMVER",
            "1.10.0-rc.1",
            "1.10.0",
        ),
        (
            "Maven",
            "org.a:b",
            "maven/org.a/b",
            "ECOSYSTEM",
            "2.0-beta9",
            "2.0.Final",
        ),
        (
            "Go",
            "a.io/x/net",
            "golang/a.io/x/net",
            "SEMVER",
            "v0.9.0",
            "0.17.0",
        ),
    ] {
        let mut entry = entry(ecosystem, name, fixed_in(fixed));
        entry["ranges"][1]["type"] = range.into();
        let outcome = |origin: &Origin| {
            let matcher = matched(origin, "12", &[entry.clone()]);
            assert!(!matcher.has_read_distribution);
            (matcher.findings.len(), matcher.undecided.len())
        };
        let of = |id: String| Origin::new(format!("pkg:{id}"), "file");
        assert_eq!(outcome(&of(format!("{id}@{before}"))), (1, 0), "{id}");
        assert_eq!(outcome(&of(format!("{id}@{fixed}"))), (0, 0), "{id}");
        assert_eq!(outcome(&of(id.into())), (0, 1), "{id}");
        assert_eq!(outcome(&of("deb/debian/py-yaml@1".into())), (0, 0));
        let mut holder = of("generic/app".into());
        holder.set_components([format!("pkg:{id}@{before}")]);
        assert_eq!(outcome(&holder), (1, 0), "{id}");
    }
}
