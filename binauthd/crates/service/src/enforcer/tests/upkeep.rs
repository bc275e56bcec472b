//! What happens without a change being asked for.

use binauth_kernel::Canary;

use super::*;

/// What any user can bring about, many times over. Gives the number of attempts to attach hooks.
fn attempts_by_users(host: &mut TestHost) -> usize {
    let before = host.kernel.maps().attach_attempts;
    for _ in 0..10 {
        host.refresh();
        host.enforcer().check_hooks(Canary::Refused);
        host.enforcer().grow_cache_if_crowded();
    }
    host.kernel.maps().attach_attempts - before
}

#[test]
fn users_cannot_repeat_a_failing_reload_of_the_hooks() {
    let causes: [fn(&mut TestHost); 3] = [
        |host| host.kernel.fail(&["attach", "follow"]),
        |host| host.enforcer().check_hooks(Canary::Unnoticed),
        |host| host.kernel.maps().is_crowded = true,
    ];
    for cause in causes {
        let mut host = TestHost::new();
        host.kernel.fail(&["attach"]);
        cause(&mut host);
        assert_eq!(
            [attempts_by_users(&mut host), attempts_by_users(&mut host)],
            [1, 0]
        );
        host.kernel.fail(&[]);
        host.periodic_check();
        host.assert_in_step();
        assert!(!host.state().is_cache_stale() && !host.kernel.maps().is_crowded);
    }
}

#[test]
fn hooks_that_were_off_get_a_fresh_cache() {
    let mut host = TestHost::new();
    host.kernel.maps().is_inert = true;
    host.periodic_check();
    assert!(host.state().is_cache_stale());
    host.kernel.maps().is_inert = false;
    host.periodic_check();
    assert!(!host.state().is_cache_stale());
    assert_eq!(host.kernel.maps().attach_attempts, 2);
}

#[test]
fn a_pause_ends_on_time_even_if_that_cannot_be_stored() {
    let mut host = TestHost::new();
    host.submit(set_mode(Mode::Audit, Some(60))).unwrap();
    host.wait(59);
    assert!(!host.state().enforces(host.now));
    host.wait(1);
    host.with_broken_store(TestHost::refresh);
    assert!(host.state().enforces(host.now) && host.policy().mode().revert.is_some());
    host.assert_in_step();
    host.periodic_check();
    assert_eq!(host.policy().mode().revert, None);
    host.assert_in_step();
}
