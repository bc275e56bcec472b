use std::{path::Path, sync::LazyLock};

use binauth_policy::{Delta, Digest, Edit, Mode, ModeSetting, Policy, testing::record};
use jiff::Timestamp;
use proptest::prelude::*;
use test_support::{pki, seeded};

use super::{diff::Difference, *};
use crate::{
    TrustStore,
    signature::{Certificate, FaultKind, Signer},
};

const SAMPLE: &[u8] = include_bytes!("../../../../../tests/samples/v1.bundle");

/// `old` and `new`, each self-signed.
static SIGNERS: LazyLock<[Signer; 2]> = LazyLock::new(|| {
    let directory = pki("signer old old; signer new new");
    ["old", "new"].map(|name| {
        let file = |extension| directory.path().join(name).with_extension(extension);
        let read = |extension| std::fs::read(file(extension)).unwrap();
        Signer::new(&read("key"), Certificate::all_in(&read("pem")).unwrap()).unwrap()
    })
});

fn certificate(index: usize) -> Certificate {
    SIGNERS[index].chain.leaf.clone()
}

fn year(year: u32) -> Timestamp {
    format!("{year}-01-01T00:00Z").parse().unwrap()
}

fn bundle(serial: u64, files: &[(&str, &str)], bans: &[&str]) -> Bundle {
    let records = files
        .iter()
        .map(|(path, content)| Item::Record(record(path, content)));
    let bans = bans.iter().map(|content| Item::Ban(digest(content)));
    Bundle {
        manifest: Manifest {
            serial,
            ..Manifest::default()
        },
        items: records.chain(bans).collect(),
    }
}

fn digest(content: &str) -> Digest {
    Digest::of(content.as_bytes())
}

/// A host that takes bundles and local changes as the daemon does.
struct Member {
    policy: Policy,
    host: Host,
}

impl Member {
    fn trusting(signer: Certificate) -> Self {
        let (mut store, mut policy) = (TrustStore::default(), Policy::default());
        store.set_bundle_signers(&[signer]);
        policy.apply(
            &policy
                .plan(store.edits_since(&TrustStore::default()).unwrap())
                .unwrap(),
        );
        let host = Host {
            roles: ["web".parse().unwrap()].into(),
            position: 20,
            now: year(2030),
        };
        Self { policy, host }
    }

    fn new() -> Self {
        Self::trusting(certificate(0))
    }

    fn take_file(&mut self, file: &[u8]) -> Result<Delta, Refusal> {
        let envelope = Envelope::open(file)?;
        let new = plan::admit(&self.policy, &envelope, &self.host).map_err(refusal)?;
        let items = envelope
            .bundle()?
            .into_local_items(&Default::default(), Path::to_owned);
        let delta = plan::replace(&self.policy, new, &items).unwrap();
        self.policy.apply(&delta);
        Ok(delta)
    }

    fn take(&mut self, bundle: &Bundle) -> Result<Delta, Refusal> {
        self.take_file(&bundle.sign(&SIGNERS[0]).unwrap())
    }

    fn edit(&mut self, edit: Edit) -> Result<(), Refusal> {
        let edits = plan::local_edits(&self.policy, vec![edit]).unwrap();
        let delta = self.policy.plan(edits).unwrap();
        plan::check_local(&self.policy, &delta).map_err(refusal)?;
        self.policy.apply(&delta);
        Ok(())
    }

    fn paths(&self) -> Vec<String> {
        self.policy
            .records()
            .map(|record| record.path.to_string())
            .collect()
    }
}

fn refusal(error: anyhow::Error) -> Refusal {
    error.downcast().unwrap()
}

fn fault(result: Result<Delta, Refusal>) -> FaultKind {
    match result {
        Err(Refusal::Signature(fault)) => fault.kind,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_bundle_replaces_the_last_one_and_leaves_local_records() {
    let mut member = Member::new();
    member.edit(Edit::Add(record("/local", "l"))).unwrap();
    member
        .take(&bundle(
            1,
            &[("/a", "a"), ("/b", "b"), ("/local", "l")],
            &[],
        ))
        .unwrap();
    member.edit(Edit::Replace(record("/b", "mine"))).unwrap();
    assert_eq!(member.paths(), ["/a", "/b", "/b", "/local", "/local"]);

    let second = bundle(2, &[("/c", "c")], &[]);
    let delta = member.take(&second).unwrap();
    assert_eq!(member.paths(), ["/b", "/c", "/local"]);
    member.host.now = year(2031);
    assert!(member.take(&second).unwrap().is_empty());
    assert!(plan::check_local(&member.policy, &member.policy.plan_undo(delta)).is_err());

    member.policy.apply(&plan::remove(&member.policy).unwrap());
    assert_eq!(member.paths(), ["/b", "/local"]);
    member.take(&bundle(1, &[], &[])).unwrap();
}

#[test]
fn only_the_records_that_differ_are_touched() {
    let paths: Vec<_> = (0..1000).map(|index| format!("/opt/{index}")).collect();
    let with_new = |count| {
        let content = |index| if index < count { "new" } else { "old" };
        paths
            .iter()
            .enumerate()
            .map(|(index, path)| (&**path, content(index)))
            .collect::<Vec<_>>()
    };
    let mut member = Member::new();
    member.take(&bundle(1, &with_new(0), &[])).unwrap();
    let Delta { added, removed } = member.take(&bundle(2, &with_new(10), &[])).unwrap();
    let counts = [added, removed].map(|items| items.iter().filter_map(Item::record).count());
    assert_eq!(counts, [10, 10]);
}

#[test]
fn a_ban_lasts_while_the_bundle_or_the_administrator_has_it() {
    let mut member = Member::new();
    let names = ["before", "after", "theirs"];
    member.edit(Edit::Ban(digest("before"))).unwrap();
    member.take(&bundle(1, &[], &names)).unwrap();
    member.edit(Edit::Ban(digest("after"))).unwrap();
    for name in names {
        assert!(matches!(
            member.edit(Edit::Unban(digest(name))),
            Err(Refusal::Held { .. })
        ));
    }
    member.take(&bundle(2, &[], &names)).unwrap();
    member.take(&bundle(3, &[], &[])).unwrap();
    assert_eq!(
        names.map(|name| member.policy.is_banned(digest(name))),
        [true, true, false]
    );
    member.edit(Edit::Unban(digest("after"))).unwrap();
    assert!(!member.policy.is_banned(digest("after")));
}

#[test]
fn serials_dates_roles_and_stages_decide_who_takes_it() {
    let mut member = Member::new();
    member.take(&bundle(5, &[], &[])).unwrap();
    assert!(matches!(
        member.take(&bundle(4, &[], &[])),
        Err(Refusal::Older { .. })
    ));
    assert!(matches!(
        member.take(&bundle(5, &[], &["x"])),
        Err(Refusal::SerialReused(5))
    ));

    let mut next = bundle(6, &[], &[]);
    next.manifest.expires = Some(year(2030));
    assert!(matches!(member.take(&next), Err(Refusal::Expired { .. })));
    next.manifest.expires = Some(year(2040));
    next.manifest.host_roles.insert("db".parse().unwrap());
    assert!(matches!(member.take(&next), Err(Refusal::OtherRole { .. })));
    next.manifest.host_roles.insert(" Web".parse().unwrap());
    next.manifest.rollout = [(20, None), (21, Some(year(2031)))]
        .map(|(percent, from)| Stage { percent, from })
        .into();
    assert!(matches!(
        member.take(&next),
        Err(Refusal::Waiting { percent: 20, .. })
    ));
    member.host.now = year(2031);
    member.take(&next).unwrap();
}

#[test]
fn a_bundle_hands_over_to_the_next_signer() {
    let mut member = Member::new();
    let signed = |serial, by: usize, signers: &[usize]| {
        let mut bundle = bundle(serial, &[], &[]);
        bundle.manifest.signers = signers.iter().copied().map(certificate).collect();
        bundle.sign(&SIGNERS[by]).unwrap()
    };
    assert_eq!(
        fault(member.take_file(&signed(1, 1, &[1]))),
        FaultKind::Untrusted
    );
    member.take_file(&signed(1, 0, &[0, 1])).unwrap();
    member.take_file(&signed(2, 1, &[1])).unwrap();
    assert_eq!(
        fault(member.take_file(&signed(3, 0, &[]))),
        FaultKind::Untrusted
    );
    member.take_file(&signed(3, 1, &[])).unwrap();
    member.host.now = year(2100);
    assert_eq!(
        fault(member.take_file(&signed(4, 1, &[]))),
        FaultKind::Expired
    );
}

#[test]
fn a_pause_outlasts_a_bundle_that_enforces() {
    let mut member = Member::new();
    let mut enforcing = bundle(1, &[], &[]);
    enforcing.manifest.mode = Some(Mode::Enforce);
    member.take(&enforcing).unwrap();
    assert_eq!(member.policy.mode(), ModeSetting::lasting(Mode::Enforce));
    let pause = member.policy.mode().then(Mode::Audit, Some(year(2031)));
    member.policy.apply(&member.policy.plan_mode(pause));
    enforcing.manifest.serial = 2;
    member.take(&enforcing).unwrap();
    assert_eq!(member.policy.mode(), pause);
}

#[test]
fn a_bundle_that_audits_ends_a_trial() {
    let mut member = Member::new();
    let trial = member.policy.mode().then(Mode::Enforce, Some(year(2031)));
    member.policy.apply(&member.policy.plan_mode(trial));
    let mut auditing = bundle(1, &[], &[]);
    auditing.manifest.mode = Some(Mode::Audit);
    member.take(&auditing).unwrap();
    assert_eq!(member.policy.mode(), ModeSetting::lasting(Mode::Audit));
}

#[test]
fn a_later_versions_setting_is_refused_in_a_bundle_and_borne_in_the_store() {
    let (mut member, mut later) = (Member::new(), bundle(2, &[], &[]));
    member.take(&bundle(1, &[], &[])).unwrap();
    later.manifest.unknown.insert("novel".into(), true.into());
    let refusal = member.take(&later).unwrap_err().to_string();
    assert!(refusal.contains("`novel`"), "{refusal}");

    let stored = Applied {
        manifest: later.manifest,
        ..Applied::of(&member.policy).unwrap().unwrap()
    };
    let delta = plan::replace(&member.policy, stored, &later.items).unwrap();
    member.policy.apply(&delta);
    member.take(&bundle(3, &[], &[])).unwrap();
}

#[test]
fn a_diff_pairs_the_records_of_a_path() {
    let old = bundle(1, &[("/gone", "g"), ("/same", "s"), ("/tool", "1")], &["x"]);
    let new = bundle(2, &[("/new", "n"), ("/same", "s"), ("/tool", "2")], &[]);
    let lines: Vec<_> = diff::between(Some(&old), &new)
        .iter()
        .map(Difference::to_string)
        .collect();
    let short = |content| format!("{:.12}", digest(content).to_string());
    assert_eq!(
        lines,
        [
            "serial: 1 -> 2".into(),
            format!("- /gone  {}  pkg:generic/test", short("g")),
            format!("+ /new  {}  pkg:generic/test", short("n")),
            format!("~ /tool  sha256: {} -> {}", short("1"), short("2")),
            format!("- ban {}", digest("x")),
        ]
    );
}

fn take_sample(file: &[u8]) -> Result<Policy, Refusal> {
    let mut member = Member::trusting(Envelope::open(SAMPLE)?.claimed_signer()?);
    member.take_file(file).map(|_| member.policy)
}

#[test]
fn the_first_format_is_still_read_however_it_was_saved() {
    let policy = take_sample(SAMPLE).unwrap();
    let record = policy.records().next().unwrap();
    assert_eq!(record.path.as_bytes(), b"/opt/acme/tool");
    assert_eq!(record.sha256, digest("#!/bin/sh\n"));
    assert!(policy.is_banned(digest("")));
    assert_eq!(policy.mode().mode, Mode::Enforce);
    assert_eq!(Applied::of(&policy).unwrap().unwrap().manifest.serial, 7);

    let text = str::from_utf8(SAMPLE).unwrap();
    let windows = format!("\u{feff}{}", text.replace('\n', " \r\n\r\n"));
    assert_eq!(take_sample(windows.as_bytes()).unwrap(), policy);
    let classic_mac = text.replace('\n', "\r");
    assert_eq!(take_sample(classic_mac.as_bytes()).unwrap(), policy);
    for (file, cause) in [
        (&*text.replace("bundle 1", "bundle 2"), "version 2"),
        (&text[..200], "truncated"),
        (&text.replace("acme", "evil"), "altered"),
        ("<html>", "does not start with"),
    ] {
        let error = take_sample(file.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_damage_yields_another_policy(index in 0..SAMPLE.len(), byte: u8, is_cut: bool) {
        let mut file = SAMPLE.to_vec();
        file[index] = byte;
        file.truncate(if is_cut { index } else { file.len() });
        if let Ok(policy) = take_sample(&file) {
            prop_assert_eq!(policy, take_sample(SAMPLE).unwrap());
        }
    }
}
