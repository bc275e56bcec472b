//! Which tests a filter asks for, and so which boots.

use guest_tests::{Kind, Suite};

/// Keeps the tests that are `wanted`, the steps before them, and the boots that hold any.
pub(super) fn narrow(suite: &mut Suite, soak: bool, wanted: impl Fn(&str) -> bool) {
    let mut later_test_runs = false;
    for boot in suite.boots.iter_mut().rev() {
        boot.tests.reverse();
        boot.tests.retain(|test| {
            let asked = wanted(&format!("{}::{}", suite.name, test.name));
            let runs = match test.kind {
                Kind::Test => asked,
                Kind::Step => asked || later_test_runs,
                Kind::Soak => asked && soak,
            };
            later_test_runs |= runs;
            runs
        });
        boot.tests.reverse();
    }
    suite.boots.retain(|boot| !boot.tests.is_empty());
}

#[cfg(test)]
mod tests {
    use guest_tests::{Boot, Test};

    use super::*;

    fn selected(filter: &str, soak: bool) -> Vec<String> {
        let boot = |tests: &[(&str, Kind)]| Boot {
            tests: (tests.iter())
                .map(|&(name, kind)| Test {
                    name: name.into(),
                    kind,
                    function: None,
                })
                .collect(),
            ..Boot::default()
        };
        let boots = vec![
            boot(&[("a", Kind::Test), ("b", Kind::Step)]),
            boot(&[("c", Kind::Test), ("d", Kind::Soak)]),
            boot(&[("e", Kind::Test), ("f", Kind::Step)]),
        ];
        let mut suite = Suite {
            name: "s".into(),
            boots,
            ..Suite::default()
        };
        narrow(&mut suite, soak, |name| name.contains(filter));
        let names = |boot: Boot| boot.tests.into_iter().map(|test| test.name).collect();
        suite.boots.into_iter().map(names).collect()
    }

    #[test]
    fn a_filter_keeps_earlier_steps_and_drops_idle_boots() {
        assert_eq!(selected("s::e", false), ["b", "e"]);
        assert_eq!(selected("s::a", false), ["a"]);
        assert!(selected("other", false).is_empty());
    }

    #[test]
    fn soaks_run_only_when_asked_for() {
        assert_eq!(selected("s::", false), ["ab", "c", "ef"]);
        assert_eq!(selected("s::", true), ["ab", "cd", "ef"]);
    }
}
