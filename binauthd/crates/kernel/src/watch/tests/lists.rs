//! Modules and tasks that have left a list.

use std::{collections::BTreeSet, fs};

use proptest::{collection::vec, prelude::*};
use test_support::seeded;

use super::fake::{Fake, HEAP};
use crate::watch::{
    modules::{self, Module},
    report::{Blind, Seen, Subject},
    tasks::{self, Processes},
};

impl Processes for BTreeSet<u32> {
    fn pids(&self) -> Seen<BTreeSet<u32>> {
        Ok(self.clone())
    }

    fn has(&self, pid: u32) -> bool {
        self.contains(&pid)
    }
}

/// Process 1 has the children 2 and 3, of which 3 may have exited.
fn hidden_tasks(listed: &[u64], children: &[u64], proc: &[u32], has_exited: bool) -> Vec<u32> {
    let (fake, task) = (Fake::new(), |pid: &u64| HEAP + 256 * pid);
    for pid in [1, 2, 3] {
        fake.set(
            task(&pid) + 48,
            [pid as u32, (has_exited && pid == 3).into()],
        );
        fake.link(task(&pid) + 16, &[]);
    }
    fake.link(
        fake.at("init_task"),
        &Vec::from_iter(listed.iter().map(task)),
    );
    fake.link(
        task(&1) + 16,
        &Vec::from_iter(children.iter().map(|pid| task(pid) + 32)),
    );
    let proc = BTreeSet::from_iter(proc.iter().copied());
    let (_, found) = tasks::hidden(fake.view(), &proc).unwrap();
    let pid = |subject| match subject {
        Subject::Task(_, pid) => pid,
        other => panic!("{other:?}"),
    };
    found.into_iter().map(|it| pid(it.subject)).collect()
}

#[test]
fn a_task_is_found_while_anything_still_knows_of_it() {
    assert!(hidden_tasks(&[1, 2, 3], &[2, 3], &[1, 2, 3], false).is_empty());
    assert_eq!(hidden_tasks(&[1, 2, 3], &[2], &[1, 2], false), [3]);
    assert_eq!(hidden_tasks(&[1, 2], &[2, 3], &[1, 2], false), [3]);
    assert_eq!(hidden_tasks(&[1, 2], &[2], &[1, 2, 3], false), [3]);
    assert_eq!(hidden_tasks(&[1, 2], &[2, 3], &[1, 2, 3], false), [3]);
    assert!(hidden_tasks(&[1, 2, 3], &[2, 3], &[1, 2], true).is_empty());
}

#[test]
fn a_live_module_is_in_the_list_and_in_sysfs() {
    let (fake, sysfs) = (Fake::new(), tempfile::tempdir().unwrap());
    assert_eq!(Module::at(fake.view(), HEAP), Ok(None));
    fake.set(HEAP + 16, HEAP);
    fake.write(HEAP + 72, b"dummy");
    let objection = || {
        let module = Module::at(fake.view(), HEAP).unwrap().unwrap();
        let hidden = modules::hidden(fake.view(), &module, false, sysfs.path());
        hidden.unwrap().map_or("", |it| it.detail)
    };
    assert!(objection().ends_with("list of modules"));
    fake.link(fake.at("modules"), &[HEAP]);
    assert!(objection().ends_with("sysfs"));
    fake.set(HEAP + 24, 2u32);
    assert_eq!(objection(), "", "it is being unloaded");
    fake.set(HEAP + 24, 0u32);
    fs::create_dir_all(sysfs.path().join("dummy/initstate")).unwrap();
    assert_eq!(objection(), "");
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_walk_of_a_damaged_list_ends_and_has_only_linked_items(
        damage in vec((0..16u64, 0..9u64), 0..4),
    ) {
        let (fake, link) = (Fake::new(), |index: u64| HEAP + 16 * index);
        fake.link(link(0), &Vec::from_iter((1..8).map(link)));
        damage.iter().for_each(|&(word, to)| fake.set(HEAP + 8 * word, link(to)));
        match fake.view().list(link(0), "module.list") {
            Err(blind) => prop_assert!(blind == Blind::Busy && !damage.is_empty()),
            Ok(items) => {
                for pair in [&[link(0)], &items[..], &[link(0)]].concat().windows(2) {
                    prop_assert_eq!(fake.view().value(pair[0]), Ok(pair[1]));
                    prop_assert_eq!(fake.view().value(pair[1] + 8), Ok(pair[0]));
                }
            }
        }
    }
}
