use std::{fs, io::Write};

use binauth_host::tpm::emulator::Emulator;
use binauth_policy::{
    Digest, Item, Mode, Record, config::attestation::Pcr, testing::record, text::json_line,
};
use binauth_trust::bundle::{Bundle, Manifest};
use proptest::prelude::*;
use test_support::seeded;

use super::*;

const ZERO: Digest = Digest([0; 32]);

fn file(kind: Kind, path: &str, content: &str) -> Entry {
    Entry {
        path: Some(path.as_bytes().into()),
        ..Entry::new(kind, Some(Digest::of(content.as_bytes())))
    }
}

fn started(entries: impl IntoIterator<Item = Entry>) -> (tempfile::NamedTempFile, List) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut list = List::open(file.path()).unwrap();
    list.add(Entry::start(Pcr::default(), ZERO, 60)).unwrap();
    entries
        .into_iter()
        .for_each(|entry| list.add(entry).unwrap());
    (file, list)
}

#[test]
fn the_encoding_is_the_documented_one() {
    let entry = Entry {
        hook: Some("exec".into()),
        ..file(Kind::WouldDeny, "/a,b", "A")
    };
    let text = format!(
        "kind=10:would-deny,sha256=64:{},path=4:/a,b,hook=4:exec,",
        Digest::of(b"A")
    );
    assert_eq!(entry.digest(), Digest::of(text.as_bytes()));
}

#[test]
fn a_list_holds_each_file_once_and_each_change_across_restarts() {
    let config = |text: &str| Entry::new(Kind::Config, Some(Digest::of(text.as_bytes())));
    let ran = file(Kind::Ran, "/a", "A");
    let (mut stored, _) = started([ran.clone(), config("1"), config("2")]);
    let mut list = List::open(stored.path()).unwrap();
    let mapped = Entry {
        hook: Some("mmap".into()),
        ..ran
    };
    for entry in [mapped, config("2"), config("1")] {
        list.add(entry).unwrap();
    }
    let lines = list.lines().unwrap();
    assert_eq!(lines.len(), 5);
    assert_eq!(list.pending(ZERO).unwrap().0.len(), 5);
    assert_eq!(
        list.pending(lines[3].chain),
        Some((vec![config("1").digest()], 5))
    );
    assert_eq!(list.pending(Digest::of(b"other")), None);
    assert!(Report::new(lines, None).end.complete);

    let whole = fs::read(stored.path()).unwrap();
    stored
        .write_all(&[&whole[..], b"{\"kind\""].concat())
        .unwrap();
    let lines = List::open(stored.path()).unwrap().lines().unwrap();
    assert_eq!(lines.len(), 6);
    assert!(!Report::new(lines, None).end.complete);
}

#[test]
fn a_user_cannot_fill_the_list() {
    let requests = (0..256).map(|number| Entry {
        uid: Some(1000),
        ..file(Kind::Requested, "/a", &number.to_string())
    });
    let (_stored, list) = started(requests);
    let room = [1000, 1001, 0].map(|uid| list.has_room_for_request(uid));
    assert_eq!(room, [false, true, true]);
}

#[test]
fn only_the_quoted_list_is_genuine() {
    let odd = Entry {
        path: Some(b"/\xff\n"[..].into()),
        ..Entry::default()
    };
    let (_stored, mut list) = started([odd, file(Kind::Ran, "/a", "A"), Entry::gap("lost")]);
    let emulator = Emulator::start();
    let (tpm, pcr) = (emulator.open(), list.pcr);
    for digest in list.pending(ZERO).unwrap().0 {
        tpm.extend(pcr, digest).unwrap();
    }
    let mut expected = Expected {
        key: tpm.attestation_key().unwrap(),
        nonce: "0123456789abcdef".parse().unwrap(),
        pcr,
        start: None,
    };
    let quote = tpm.quote(pcr, &expected.nonce.0).unwrap();
    let parts = Report::new(list.lines().unwrap(), Some(quote)).into_parts();
    let lines: Vec<_> = parts.map(|part| json_line(&part).unwrap()).collect();
    let check = |text: &[u8], expected: &Expected| {
        let report = Report::read(text)?;
        report.authenticate(expected)?;
        anyhow::Ok(
            report
                .lines
                .into_iter()
                .map(|line| line.entry)
                .collect::<Vec<_>>(),
        )
    };
    let text = format!("\u{feff}{}\r\n\r\n", lines.join("\r\n"));
    let genuine = check(text.as_bytes(), &expected).unwrap();
    let causes = [
        "first entry",
        "entry 2 was",
        "entry 3 was",
        "does not lead",
        "last line",
    ];
    for (index, cause) in causes.into_iter().enumerate() {
        let mut fewer = lines.clone();
        fewer.remove(index);
        let error = check(fewer.join("\n").as_bytes(), &expected).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    proptest!(seeded(256), |(at in 0..text.len(), byte: u8)| {
        let mut altered = text.clone().into_bytes();
        altered[at] = byte;
        prop_assert!(!check(&altered, &expected).is_ok_and(|entries| entries != genuine));
    });
    let later = text.replace(r#""version":1"#, r#""version":2,"new":0"#);
    let error = check(later.as_bytes(), &expected).unwrap_err();
    assert!(error.to_string().contains("is version 2"), "{error}");
    expected.start = Some(Digest::of(b"other"));
    assert!(check(text.as_bytes(), &expected).is_err());
}

#[test]
fn differences_are_named() {
    let policy = |bundle: &[u8], mode: &str| Entry {
        mode: Some(mode.into()),
        ..Entry::new(Kind::Policy, Some(Digest::of(bundle)))
    };
    let requested = |uid, path| Entry {
        uid: Some(uid),
        ..file(Kind::Requested, path, "B")
    };
    let mut reference = Reference::new(60);
    for (name, serial, path, content, banned) in
        [("new", 2, "/a", "A", "X"), ("old", 1, "/o", "O", "A")]
    {
        let manifest = Manifest {
            serial,
            mode: Some(Mode::Enforce),
            ..Manifest::default()
        };
        let ban = Item::Ban(Digest::of(banned.as_bytes()));
        let items = [Item::Record(record(path, content)), ban].into();
        reference.add_bundle(Digest::of(name.as_bytes()), Bundle { manifest, items });
    }
    for (entry, expected) in [
        (file(Kind::Ran, "/in/a/container", "A"), &[][..]),
        (file(Kind::Ran, "/o", "O"), &[]),
        (file(Kind::Ran, "/a", "B"), &["modified"]),
        (file(Kind::Ran, "/b", "B"), &["not-enrolled"]),
        (file(Kind::Ran, "/x", "X"), &["revoked"]),
        (file(Kind::WouldDeny, "/b", "A"), &["would-deny"]),
        (requested(0, "/b"), &[]),
        (requested(0, "/a"), &["modified"]),
        (requested(1000, "/a"), &[]),
        (Entry::default(), &["unhashed"]),
        (Entry::gap("lost"), &["incomplete"]),
        (Entry::start(Pcr::default(), ZERO, 61), &["late-start"]),
        (policy(b"old", "audit"), &["other-bundle", "other-mode"]),
    ] {
        let entries = [policy(b"old", "audit"), policy(b"new", "enforce"), entry];
        let lines = started(entries).1.lines().unwrap();
        let found = reference.differences(&lines);
        assert_eq!(
            found
                .iter()
                .map(|found| found.difference)
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn only_the_bans_that_still_hold_count() {
    let digest = |content: &str| Digest::of(content.as_bytes());
    let module = Record {
        expanded: Some(digest("module").into()),
        ..record("/m.ko.xz", "compressed")
    };
    let of_bundle = Item::Document {
        name: "bundle-bans".into(),
        content: json_line(&[digest("bundle")]).unwrap(),
    };
    let contents = ["lifted", "bundle", "module"];
    let lines = started(contents.map(|name| file(Kind::Ran, name, name)))
        .1
        .lines()
        .unwrap();
    for (has_bundle, expected) in [(false, &["bundle", "module"][..]), (true, &["module"])] {
        let mut reference = Reference::new(60);
        if has_bundle {
            let (manifest, items) = Default::default();
            reference.add_bundle(ZERO, Bundle { manifest, items });
        }
        let [lifted, bundle, local] =
            ["lifted", "bundle", "compressed"].map(|name| Item::Ban(digest(name)));
        reference
            .add_backup([lifted, Item::Record(module.clone())].into())
            .unwrap();
        reference
            .add_backup([bundle, local, of_bundle.clone()].into())
            .unwrap();
        let mut found = reference.differences(&lines);
        found.retain(|found| found.difference == "revoked");
        let paths = found.iter().flat_map(|found| &found.entry.path);
        assert_eq!(paths.map(ToString::to_string).collect::<Vec<_>>(), expected);
    }
}
