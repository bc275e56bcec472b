//! The order of a change's steps, and a failure or a crash at each.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use proptest::prelude::*;

use super::*;

const OTHER_PROFILES: &str = "[profile.web]\nunits = ['web.service']\nany_location = true";

fn bundle_with_profiles() -> Action {
    bundle(
        Manifest {
            profiles: OTHER_PROFILES.into(),
            mode: Some(Mode::Audit),
            ..serial(1)
        },
        0,
    )
}

/// Each call of the kernel, and whether the store and the readers had the change by then.
fn steps(host: &mut TestHost, action: Action) -> Vec<(String, bool, bool)> {
    let (paths, published) = (host.paths(), host.enforcer().published.clone());
    let (serial, steps) = (host.policy().serial, Arc::new(Mutex::new(Vec::new())));
    let seen = steps.clone();
    host.kernel.intercept(move |call| {
        let is_stored = Store::peek(&paths)?.serial > serial;
        seen.lock()
            .unwrap()
            .push((call.into(), is_stored, published.policy().serial > serial));
        Ok(())
    });
    host.submit(action).unwrap();
    host.assert_in_step();
    steps.lock().unwrap().clone()
}

#[test]
fn the_kernel_is_prepared_before_the_store_and_changed_before_the_readers_hear() {
    let before_store = |call: &str| (call.to_owned(), false, false);
    let after_store = |call: &str| (call.to_owned(), true, false);
    let mut host = TestHost::new();
    assert_eq!(
        steps(&mut host, enroll("/opt/b", "B")),
        ["apply", "set_seal"].map(after_store)
    );
    host.kernel.maps().is_full = true;
    assert_eq!(
        steps(&mut host, enroll("/opt/c", "C")),
        [
            before_store("attach"),
            after_store("apply"),
            after_store("set_seal")
        ]
    );
    assert_eq!(
        steps(&mut host, bundle_with_profiles()),
        [
            before_store("attach"),
            after_store("set_mode"),
            after_store("set_seal")
        ]
    );
    // The records first, or enforcement would begin without them.
    let backup = Action::Restore(
        {
            let mut policy = host.policy();
            policy.apply(&policy.plan([Edit::Add(record("/opt/d", "D"))]).unwrap());
            policy.apply(&policy.plan_mode(binauth_policy::ModeSetting::lasting(Mode::Enforce)));
            policy.items
        },
        Vec::new(),
    );
    assert_eq!(
        steps(&mut host, backup),
        ["apply", "set_mode", "set_seal"].map(after_store)
    );
}

#[test]
fn what_the_kernel_or_the_store_does_not_take_changes_nothing() {
    let actions: [fn() -> Action; 3] = [
        || enroll("/opt/b", "B"),
        bundle_with_profiles,
        || reload(SEALED),
    ];
    for action in actions {
        let mut host = TestHost::new();
        let (policy, config) = (host.policy(), host.state().config.clone());
        let assert_unchanged = |host: &TestHost| {
            assert!(host.policy() == policy && host.state().config == config);
            host.assert_in_step();
        };
        host.kernel.maps().is_full = true;
        host.kernel.fail(&["attach"]);
        let error = host.submit(action()).unwrap_err();
        assert!(
            error.to_string().ends_with("nothing was changed"),
            "{error}"
        );
        assert_unchanged(&host);

        host.kernel.fail(&[]);
        host.with_broken_store(|host| host.submit(action()))
            .unwrap_err();
        assert_unchanged(&host);
        assert!(host.submit(action()).unwrap().changed);
        host.assert_in_step();
    }
}

#[test]
fn a_stored_change_reaches_the_kernel_in_the_end() {
    let mut host = TestHost::new();
    host.kernel.fail(&["apply"]);
    host.submit(enroll("/opt/b", "B")).unwrap();
    host.assert_in_step();

    host.kernel.fail(&["apply", "attach"]);
    let error = host.submit(enroll("/opt/c", "C")).unwrap_err();
    assert!(
        error.to_string().starts_with("the change is stored"),
        "{error}"
    );
    assert!(host.has("/opt/c") && host.state().kernel_fault.is_some());
    // The way out works even then.
    host.submit(set_mode(Mode::Audit, None)).unwrap_err();
    assert_eq!(host.kernel.maps().mode, 0);
    host.kernel.fail(&[]);
    host.periodic_check();
    host.assert_in_step();
}

#[test]
fn after_a_crash_at_any_step_a_restart_has_all_of_the_change_or_none() {
    for (step, is_stored) in [("attach", false), ("set_mode", true), ("set_seal", true)] {
        let mut host = TestHost::new();
        host.kernel.intercept(move |call| {
            assert_ne!(call, step, "the crash that this test asks for");
            Ok(())
        });
        catch_unwind(AssertUnwindSafe(|| host.submit(bundle_with_profiles()))).unwrap_err();
        host.kernel.fail(&[]);
        host.start().unwrap();
        host.assert_in_step();
        let state = host.state();
        let parts = [
            host.has("/opt/bundled"),
            !state.config.from_bundle.is_empty(),
            !state.enforces(host.now),
        ];
        assert_eq!(parts, [is_stored; 3], "{step}");
    }
}

#[test]
fn a_crash_in_the_middle_of_the_stores_write_loses_only_that_change() {
    let mut host = TestHost::new();
    let (before, aside) = (host.policy(), host.home.path().join("sled-before"));
    let sled = host.paths().directory.join("sled");
    host.enforcer = None;
    test_support::made_by(&format!("cp -r '{}' '{}'", sled.display(), aside.display()));
    host.start().unwrap();
    host.submit(enroll("/opt/b", "B")).unwrap();
    host.enforcer = None;

    let snapshot = fs::read(host.snapshot()).unwrap();
    fs::write(host.snapshot(), &snapshot[..snapshot.len() - 1]).unwrap();
    fs::remove_dir_all(&sled).unwrap();
    fs::rename(aside, sled).unwrap();
    host.start().unwrap();
    assert_eq!(host.policy(), before);
    host.assert_in_step();
}

#[derive(Clone, Debug)]
enum Step {
    Edit(Edit),
    Mode(Mode, Option<u32>),
    Undo,
    Bundle(bool),
    RemoveBundle,
    Reload(&'static str),
    Mount(bool),
    Wait,
    Reboot,
}

fn step() -> impl Strategy<Value = Step> {
    let edit = (0..6, "/(opt|srv)/[ab]", "[xy]").prop_map(|(kind, path, content)| match kind {
        0 => Edit::Add(record(&path, &content)),
        1 => Edit::Replace(record(&path, &content)),
        2 => Edit::Remove(record(&path, &content)),
        3 => Edit::Add(binauth_policy::Record {
            state: binauth_policy::State::Retired,
            ..record(&path, &content)
        }),
        4 => Edit::Ban(Digest::of(content.as_bytes())),
        _ => Edit::Unban(Digest::of(content.as_bytes())),
    });
    let mode = prop::sample::select(vec![Mode::Audit, Mode::Enforce]);
    prop_oneof![
        6 => edit.prop_map(Step::Edit),
        2 => (mode, prop::option::of(Just(30))).prop_map(|(mode, seconds)| Step::Mode(mode, seconds)),
        3 => Just(Step::Undo),
        1 => any::<bool>().prop_map(Step::Bundle),
        1 => Just(Step::RemoveBundle),
        1 => prop::sample::select(vec!["", "cache = false", "self_copying = ['/opt/a']"]).prop_map(Step::Reload),
        1 => any::<bool>().prop_map(Step::Mount),
        1 => Just(Step::Wait),
        1 => Just(Step::Reboot),
    ]
}

proptest! {
    #![proptest_config(test_support::seeded(24))]

    #[test]
    fn after_any_changes_the_kernel_equals_a_fresh_compile(steps in prop::collection::vec(step(), 0..30)) {
        let mut host = TestHost::new();
        for (number, step) in (1..).zip(steps) {
            let is_undo = matches!(step, Step::Undo);
            let taken = match step {
                Step::Edit(edit) => host.submit(Action::Edit(vec![edit])).map(drop),
                Step::Mode(mode, seconds) => host.submit(set_mode(mode, seconds)).map(drop),
                Step::Undo => host.submit(Action::Undo(None)).map(drop),
                Step::Bundle(has_profiles) => {
                    let profiles = if has_profiles { OTHER_PROFILES } else { "" }.into();
                    host.submit(bundle(Manifest { profiles, ..serial(number) }, 0)).map(drop)
                }
                Step::RemoveBundle => host.submit(Action::RemoveBundle).map(drop),
                Step::Reload(text) => host.reload(text).map(drop),
                Step::Mount(is_mounted) => {
                    let srv = if is_mounted { "2 1 8:2 / /srv rw - ext4 /dev/sda2 rw\n" } else { "" };
                    host.mount_table = [ROOT, srv].concat();
                    host.refresh();
                    Ok(())
                }
                Step::Wait => {
                    host.wait(20);
                    host.periodic_check();
                    Ok(())
                }
                Step::Reboot => {
                    host.reboot();
                    host.start()
                }
            };
            // An undo may not take a bundle back.
            if let Err(error) = taken {
                prop_assert!(is_undo && error.is::<binauth_trust::bundle::Refusal>(), "{:#}", error);
            }
            host.assert_in_step();
        }
        host.start().unwrap();
        prop_assert_eq!(&host.state().storage.warnings, &[""; 0], "both copies agree");
    }
}

#[test]
fn a_reload_that_the_kernel_cannot_take_keeps_the_old_configuration() {
    let mut host = TestHost::new();
    host.kernel.fail(&["follow", "attach"]);
    host.reload("cache = false").unwrap_err();
    assert!(host.state().config.cache && host.state().kernel_fault.is_some());
    host.kernel.fail(&[]);
    host.reload("cache = false").unwrap();
    assert!(!host.state().config.cache);
    host.assert_in_step();
}
