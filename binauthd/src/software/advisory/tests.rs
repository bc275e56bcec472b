use serde_json::{Value, json};

use super::*;

fn is_affected(
    origin: &Origin,
    release: &str,
    ecosystem: &str,
    name: &str,
    events: &Value,
) -> bool {
    let advisory: Advisory = serde_json::from_value(json!({
        "id": "TEST-1", "aliases": null, "unknown": 1,
        "affected": [{
            "package": {"ecosystem": ecosystem, "name": name},
            "ranges": [{"type": "GIT", "events": [{"introduced": "0"}]}, {"type": "ECOSYSTEM", "events": events}],
            "versions": ["77"],
        }],
    }))
    .unwrap();
    let entry = advisory.affected().next().unwrap();
    (Subject::all_of(origin, release).iter())
        .any(|subject| subject.name == entry.name() && entry.hit(subject).is_some())
}

#[test]
fn ranges_follow_dpkgs_order_in_any_sequence() {
    let events = json!([
        {"last_affected": "5"}, {"fixed": "2-1"}, {"introduced": "4"}, {"introduced": "0"}, {"introduced": "1:0"},
    ]);
    let affected = |version: &str| {
        let origin = Origin::new(format!("pkg:deb/debian/a@{version}"), "file");
        is_affected(&origin, "12", "Debian:12", "a", &events)
    };
    for version in ["0~1", "2-1~deb12u1", "4", "5", "77", "1:1"] {
        assert!(affected(version), "{version}");
    }
    for version in ["2-1", "2-1+b1", "4~rc1", "5-1", "10"] {
        assert!(!affected(version), "{version}");
    }
}

#[test]
fn debian_advisories_name_the_source_package_and_a_release() {
    let mut origin = Origin::new("pkg:deb/debian/libfoo1@1:9", "dpkg");
    (origin.attributes).extend([
        (SOURCE_PACKAGE.into(), "foo".into()),
        (SOURCE_VERSION.into(), "1".into()),
    ]);
    let events = json!([{"introduced": "0"}, {"fixed": "2"}]);
    let affected = |ecosystem, name| is_affected(&origin, "12", ecosystem, name, &events);
    assert!(affected("Debian:12", "foo"));
    assert!(affected("Debian", "foo"));
    assert!(!affected("Debian:12", "libfoo1"));
    for ecosystem in ["Debian:11", "Ubuntu:22.04:LTS", "PyPI"] {
        assert!(!affected(ecosystem, "foo"), "{ecosystem}");
    }
}

#[test]
fn rpm_advisories_count_the_epoch() {
    let origin = Origin::new("pkg:rpm/rhel/foo@3.0-1.el9?epoch=1", "rpm");
    let affected = |fixed| {
        let events = json!([{"introduced": "0"}, {"fixed": fixed}]);
        is_affected(
            &origin,
            "9.4",
            "Red Hat:enterprise_linux:9::baseos",
            "foo",
            &events,
        )
    };
    assert!(affected("1:3.0-1.el9_4"));
    assert!(!affected("0:4.0-1.el9"));
}
