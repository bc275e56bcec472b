//! The seal across restarts, boots and faults.

use binauth_host::boot::BootSwitch;

use super::*;

fn is_sealed(host: &mut TestHost) -> bool {
    let dry_run = by_root(
        enroll("/opt/b", "B"),
        Options {
            dry_run: true,
            ..Options::default()
        },
    );
    let is_refused = host.change(dry_run).is_err();
    let maps = host.kernel.maps();
    assert_eq!(
        is_refused,
        maps.mark.is_some() && maps.seal_lifted_until <= host.now.boot,
        "the hooks disagree"
    );
    is_refused
}

/// Puts this in the place of the stored seal.
fn store_seal(host: &mut TestHost, json: String) {
    host.enforcer = None;
    let (mut store, mut policy) = Store::open(host.paths()).unwrap();
    let delta = policy
        .plan([Edit::SetDocument {
            name: "seal".into(),
            content: Some(json),
        }])
        .unwrap();
    store.commit(&mut policy, &delta).unwrap();
}

#[test]
fn a_signature_lifts_the_seal_once_and_for_its_time() {
    let mut host = TestHost::sealed();
    let challenge = host.enforcer().challenge(60).unwrap();
    for wrong in [sign(&challenge, 1), sign("another text", 0)] {
        assert!(matches!(
            refusal(host.submit(Action::Unseal(wrong))),
            Refusal::SealStays(_)
        ));
    }
    assert!(is_sealed(&mut host));
    host.submit(Action::Unseal(sign(&challenge, 0))).unwrap();
    host.wait(59);
    host.start().unwrap();
    assert!(!is_sealed(&mut host));
    host.wait(1);
    assert!(is_sealed(&mut host));
    assert!(matches!(
        refusal(host.submit(Action::Unseal(sign(&challenge, 0)))),
        Refusal::SealStays(_)
    ));
}

#[test]
fn neither_the_files_nor_a_backup_have_a_say() {
    let mut host = TestHost::new();
    let backup = host.policy().items;
    host.reload(SEALED).unwrap();
    host.unseal(60).unwrap();
    assert!(
        !host
            .submit(Action::Restore(backup, Vec::new()))
            .unwrap()
            .changed
    );
    host.config.clear();
    host.reboot();
    host.start().unwrap();
    assert!(is_sealed(&mut host));
}

#[test]
fn a_seal_that_cannot_be_read_yields_only_to_the_boot_switch() {
    let mut host = TestHost::sealed();
    host.config.clear();
    store_seal(
        &mut host,
        r#"{"config": {"from": "a later version"}}"#.into(),
    );
    assert!(
        host.start()
            .unwrap_err()
            .to_string()
            .starts_with("this host is sealed")
    );

    host.environment.switch = Some(BootSwitch::Audit);
    host.environment.is_command_line_genuine = false;
    assert!(
        host.start()
            .unwrap_err()
            .to_string()
            .contains("/proc/cmdline")
    );
    host.environment.is_command_line_genuine = true;
    host.start().unwrap();
    host.environment.switch = None;
    host.start().unwrap();
    assert!(!is_sealed(&mut host));
}

/// `binauthd --detach` asks the same before any daemon of the boot has run.
#[test]
fn a_lifting_ends_with_its_boot() {
    let lifted_until = |host: &TestHost| {
        let seal = Seal::in_force(&Store::peek(&host.paths()).unwrap(), &host.environment);
        seal.unwrap().unwrap().lifted_until(&host.environment)
    };
    let mut host = TestHost::sealed();
    host.unseal(3600).unwrap();
    assert!(lifted_until(&host) > host.now.boot);
    host.reboot();
    assert_eq!(lifted_until(&host), 0);
    // As after a first daemon that could not write the store.
    host.environment.is_restart = true;
    assert_eq!(lifted_until(&host), 0);

    // An upgrade under a lifted seal goes on with the lifting that version 1 stored.
    store_seal(
        &mut host,
        format!(r#"{{"config": "{SEALED}", "lifted_until": 5000000000}}"#),
    );
    assert_eq!(lifted_until(&host), 5_000_000_000);
    host.reboot();
    assert_eq!(lifted_until(&host), 0);
}

#[test]
fn sealing_succeeds_only_if_it_outlasts_a_restart() {
    let mut host = TestHost::sealed();
    host.unseal(600).unwrap();
    host.with_nowhere_to_write(|host| host.submit(Action::Seal))
        .unwrap_err();
    assert!(!is_sealed(&mut host));
    host.with_broken_store(|host| host.submit(Action::Seal))
        .unwrap();
    host.start().unwrap();
    assert!(is_sealed(&mut host));

    host.with_broken_store(|host| host.unseal(600)).unwrap();
    assert!(!is_sealed(&mut host));
    host.kernel.fail(&["set_seal"]);
    host.submit(Action::Seal).unwrap_err();
}

#[test]
fn the_end_of_a_pause_seals_the_hooks_even_if_it_cannot_be_stored() {
    let mut host = TestHost::sealed();
    host.unseal(10).unwrap();
    host.submit(set_mode(Mode::Audit, Some(60))).unwrap();
    assert!(!is_sealed(&mut host));
    host.wait(60);
    host.with_broken_store(TestHost::periodic_check);
    assert!(is_sealed(&mut host));
}

#[test]
fn a_signature_enrols_an_image_under_the_seal() {
    let mut host = TestHost::sealed();
    let edits = || vec![Edit::AddToImage(record("/a", "A"))];
    assert!(matches!(
        refusal(host.submit(Action::Edit(edits()))),
        Refusal::Sealed
    ));
    assert_eq!(host.submit(Action::SignedImages(edits())).unwrap().added, 1);
    assert!(is_sealed(&mut host));
}
