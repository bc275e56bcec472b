//! A disk that takes no change, or that has lost some.

use super::*;

fn warnings(host: &TestHost) -> String {
    host.state().storage.warnings.join("\n")
}

fn stop_an_attack_and_get_out(host: &mut TestHost) {
    host.with_broken_store(|host| {
        host.submit(revoke(("/opt/a", "A"))).unwrap();
        host.submit(set_mode(Mode::Audit, None)).unwrap();
        host.submit(enroll("/opt/b", "B")).unwrap_err();
        host.periodic_check();
    });
}

#[test]
fn revoking_and_leaving_enforce_mode_need_no_disk() {
    let mut host = TestHost::new();
    stop_an_attack_and_get_out(&mut host);
    for _ in ["before a restart", "after it"] {
        assert!(!host.has("/opt/a") && !host.state().enforces(host.now));
        assert!(warnings(&host).contains("would be lost at a reboot"));
        host.start().unwrap();
    }
    host.periodic_check();
    host.assert_in_step();
    host.reboot();
    host.start().unwrap();
    assert!(!host.has("/opt/a") && !host.state().enforces(host.now));
    assert_eq!(warnings(&host), "");
}

#[test]
fn a_reboot_before_the_disk_has_them_is_a_loss_that_is_told() {
    let mut host = TestHost::new();
    stop_an_attack_and_get_out(&mut host);
    host.reboot();
    host.start().unwrap();
    assert!(host.has("/opt/a") && warnings(&host).contains("has lost 2 changes"));
}

#[test]
fn a_cut_snapshot_with_no_second_copy_warns_until_that_is_accepted() {
    // Any one note is enough.
    for kept in ["serial", "key/serial", "run/serial"] {
        let mut host = TestHost::new();
        let earlier = fs::read(host.snapshot()).unwrap();
        host.submit(enroll("/opt/b", "B")).unwrap();
        host.submit(revoke(("/opt/a", "A"))).unwrap();
        host.enforcer = None;
        fs::write(host.snapshot(), earlier).unwrap();
        fs::remove_dir_all(host.paths().directory.join("sled")).unwrap();
        for note in ["serial", "key/serial", "run/serial"]
            .into_iter()
            .filter(|note| *note != kept)
        {
            fs::remove_file(host.home.path().join(note)).unwrap();
        }
        host.start().unwrap();
        // It outlasts the serial catching up, and a boot.
        for content in ["1", "2", "3"] {
            host.submit(enroll("/opt/c", content)).unwrap();
        }
        host.reboot();
        host.start().unwrap();
        assert!(warnings(&host).contains("has lost 2 changes"), "{kept}");

        host.enforcer = None;
        Store::accept(host.paths()).unwrap();
        host.start().unwrap();
        assert_eq!(warnings(&host), "");
    }
}
