//! What is taken and what is refused.

use binauth_host::boot::BootSwitch;
use binauth_trust::bundle;

use super::*;
use crate::store::StoreError;

/// One letter for each outcome: changed, nothing to do, or the kind of refusal.
fn outcome(host: &mut TestHost, action: Action) -> char {
    let dry_run = Options {
        dry_run: true,
        ..Options::default()
    };
    match host.change(by_root(action, dry_run)) {
        Ok(summary) if summary.changed => '+',
        Ok(_) => '.',
        Err(error) => match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Refusal::Sealed), _) => 'S',
            (Some(Refusal::LockOut(_)), _) => 'L',
            (Some(Refusal::Fallback(_)), _) => 'F',
            (Some(Refusal::NoSealToRestore), _) => 'N',
            (Some(Refusal::SealNeeds(_)), _) => 'W',
            (_, Some(bundle::Refusal::Held { .. })) => 'B',
            (_, Some(bundle::Refusal::Signature(_) | bundle::Refusal::NoSigner)) => 'X',
            _ => panic!("{error:#}"),
        },
    }
}

fn in_fallback() -> TestHost {
    let mut host = TestHost::new();
    let mut fallback = policy(&[SHELL, ("/opt/a", "A")]);
    fallback.apply(&fallback.plan_mode(host.policy().mode()));
    let storage = Storage::Fallback {
        cause: StoreError::Absent,
        paths: host.paths(),
    };
    let state = State::clone(&host.state());
    host.enforcer = Some(Enforcer::new(
        host.kernel.clone(),
        storage,
        Policy {
            serial: 0,
            ..fallback
        },
        state,
        host.now,
    ));
    host.enforcer().attach_first_hooks().unwrap();
    host
}

#[test]
fn each_action_on_each_kind_of_host() {
    let after = |mut host: TestHost, prepare: &dyn Fn(&mut TestHost)| {
        host.submit(enroll("/opt/last", "L")).ok();
        prepare(&mut host);
        host
    };
    let seal = |host: &mut TestHost| assert!(host.reload(SEALED).unwrap().changed);
    let mut hosts = [
        after(TestHost::new(), &|host| {
            assert!(host.submit(set_mode(Mode::Audit, None)).unwrap().changed)
        }),
        after(TestHost::new(), &|_| ()),
        after(TestHost::new(), &|host| {
            assert!(host.submit(bundle(serial(1), 0)).unwrap().changed)
        }),
        after(TestHost::new(), &seal),
        after(TestHost::new(), &|host| {
            seal(host);
            host.unseal(60).unwrap();
        }),
        after(TestHost::new(), &|host| {
            seal(host);
            host.reboot();
            host.environment.switch = Some(BootSwitch::Audit);
            host.start().unwrap();
        }),
        in_fallback(),
    ];
    type Make = fn(&Policy) -> Action;
    // Audit, enforce, with a bundle, sealed, seal lifted, sealed but for the boot switch, fallback.
    let table: [(&str, &str, Make); 14] = [
        ("+++S++F", "enrol", |_| enroll("/opt/b", "B")),
        (".......", "enrol again", |_| enroll("/opt/a", "A")),
        ("+++.++F", "add what is allowed", |_| {
            let pending = binauth_policy::State::Pending;
            Action::Edit(vec![Edit::Add(binauth_policy::Record {
                state: pending,
                ..record("/opt/a", "A")
            })])
        }),
        ("+++S++F", "revoke", |_| revoke(("/opt/a", "A"))),
        ("LLLSLLF", "revoke the shell", |_| revoke(SHELL)),
        ("..B....", "lift the bundle's ban", |_| {
            Action::Edit(vec![Edit::Unban(Digest::of(b"banned"))])
        }),
        ("+++SWW.", "drop the signer", |policy| {
            Action::Edit(trusting(policy, &[]))
        }),
        (".++S+++", "audit", |_| set_mode(Mode::Audit, None)),
        ("++BS++F", "undo", |_| Action::Undo(None)),
        (".......", "restore the same", |policy| {
            Action::Restore(policy.items.clone(), Vec::new())
        }),
        ("++++++X", "a bundle", |_| bundle(serial(2), 0)),
        ("XXXXXXX", "a stranger's bundle", |_| bundle(serial(2), 1)),
        ("+++S+++", "reload", |_| reload("cache = false")),
        ("NNN.+.N", "seal", |_| Action::Seal),
    ];
    for (expected, name, make) in table {
        let outcomes = hosts.iter_mut().map(|host| {
            let (policy, state) = (host.policy(), host.state());
            let outcome = outcome(host, make(&policy));
            assert!(
                host.policy() == policy && std::sync::Arc::ptr_eq(&host.state(), &state),
                "a dry run changed something"
            );
            outcome
        });
        assert_eq!(outcomes.collect::<String>(), expected, "{name}");
    }
}

#[test]
fn only_force_locks_out_and_then_enforcing_needs_it_too() {
    let mut host = TestHost::new();
    host.change(by_root(
        revoke(SHELL),
        Options {
            force: true,
            ..Options::default()
        },
    ))
    .unwrap();
    // A damaged host can be mended step by step.
    host.submit(revoke(("/opt/a", "A"))).unwrap();
    host.submit(set_mode(Mode::Audit, None)).unwrap();
    assert!(matches!(
        refusal(host.submit(set_mode(Mode::Enforce, None))),
        Refusal::LockOut(_)
    ));
    host.submit(enroll(SHELL.0, SHELL.1)).unwrap();
    host.submit(set_mode(Mode::Enforce, None)).unwrap();
    host.assert_in_step();
}

#[test]
fn profiles_that_would_refuse_the_shell_are_declined_from_files_and_bundles_alike() {
    let strict = "[profile.strict]\nunits = ['ssh.service']\nroles = ['none']";
    let mut host = TestHost::new();
    assert!(matches!(refusal(host.reload(strict)), Refusal::LockOut(_)));
    let manifest = Manifest {
        profiles: strict.into(),
        ..serial(1)
    };
    assert!(matches!(
        refusal(host.submit(bundle(manifest, 0))),
        Refusal::LockOut(_)
    ));
    host.reload(&strict.replace("ssh", "web")).unwrap();
    host.assert_in_step();
}

#[test]
fn a_change_of_the_trust_store_cannot_bring_a_replaced_signer_back() {
    let mut host = TestHost::new();
    let read = host.policy();
    let rotation = Manifest {
        signers: vec![SIGNERS[1].chain.leaf.clone()],
        ..serial(1)
    };
    host.submit(bundle(rotation, 0)).unwrap();

    let based_on = |policy: &Policy, signers| Change {
        base_serial: Some(policy.serial),
        ..by_root(Action::Edit(trusting(policy, signers)), Options::default())
    };
    assert!(matches!(
        refusal(host.change(based_on(&read, &[0, 1]))),
        Refusal::Outdated
    ));
    assert!(host.submit(bundle(serial(2), 0)).is_err());
    assert!(
        host.change(based_on(&host.policy(), &[0, 1]))
            .unwrap()
            .changed
    );
}

#[test]
fn the_fallback_notes_a_new_mode_and_stores_nothing() {
    let mut host = in_fallback();
    let stored = fs::read(host.snapshot()).unwrap();
    assert_eq!(host.submit(set_mode(Mode::Audit, None)).unwrap().serial, 0);
    assert_eq!(host.paths().noted_mode().unwrap().mode, Mode::Audit);
    assert_eq!(host.kernel.maps().mode, 0);
    assert_eq!(fs::read(host.snapshot()).unwrap(), stored);
}
