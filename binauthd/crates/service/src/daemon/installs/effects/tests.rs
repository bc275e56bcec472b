use std::{collections::HashMap, fs, os::unix::fs::MetadataExt, path::PathBuf};

use binauth_policy::{Item, revocation, testing::record};

use super::*;

const INSTALLER: u32 = 77;

/// A directory in which an installer has worked, and what the hooks saw of that.
struct Scene {
    _directory: tempfile::TempDir,
    root: PathBuf,
    policy: Policy,
    touched: Touched,
    seen: HashMap<u64, (Authorship, bool)>,
}

impl Scene {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self {
            root: directory.path().canonicalize().unwrap(),
            _directory: directory,
            policy: Policy::default(),
            touched: Touched::default(),
            seen: HashMap::new(),
        }
    }

    fn drop_file(&self, name: &str, content: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn enrolled(&mut self, name: &str, content: &str) {
        let path = self.drop_file(name, content);
        let record = record(path.to_str().unwrap(), content);
        self.policy.items.insert(Item::Record(record));
    }

    fn writes(&mut self, name: &str, content: &str) -> &mut (Authorship, bool) {
        let path = self.drop_file(name, content);
        let written = Authorship {
            time: 1,
            inherited: 0,
            installer: INSTALLER,
            is_disturbed: 0,
        };
        let inode = path.metadata().unwrap().ino();
        self.touched.arrivals.insert(path.into());
        self.seen
            .entry(inode)
            .insert_entry((written, false))
            .into_mut()
    }

    fn moves(&mut self, from: &str, to: &str) {
        let (from, to) = (self.root.join(from), self.root.join(to));
        fs::rename(&from, &to).unwrap();
        self.touched.departures.insert(from.into());
        self.touched.arrivals.insert(to.into());
    }

    fn effects(&self) -> Vec<String> {
        let inquire = |file: &File| Ok(self.seen.get(&file.metadata()?.ino()).copied());
        let findings = find(INSTALLER, &self.touched, &self.policy, &inquire).unwrap();
        let describe = |effect: Effect| match effect {
            Effect::Wrote(record) => {
                let content = fs::read(&record.path).unwrap();
                assert_eq!(record.sha256, Digest::of(&content));
                format!("enrol {}", record.path)
            }
            Effect::Rewrote(record) => format!("keep {}", record.path),
            Effect::Edit(Edit::Remove(record)) => format!("remove {}", record.path),
            Effect::Edit(Edit::Add(record)) if record.state == State::Retired => {
                format!("retire {}", record.path)
            }
            Effect::LeftOut(path, reason) => format!("{path}: {reason}"),
            other => panic!("{other:?}"),
        };
        let root = format!("{}/", self.root.display());
        let lines = findings.effects.into_iter().map(describe);
        lines.map(|line| line.replace(&root, "")).collect()
    }
}

#[test]
fn only_the_installers_own_code_is_enrolled() {
    let mut scene = Scene::new();
    scene.writes("new/app.py", "1");
    scene.writes("new/notes.txt", "2");
    scene.writes("new/changed.py", "3").0.is_disturbed = 1;
    scene.writes("new/open.py", "4").1 = true;
    scene.writes("new/others.py", "5").0.installer += 1;
    scene.drop_file("new/dropped.py", "6");
    scene.moves("new", "app");
    assert_eq!(
        scene.effects(),
        [
            "enrol app/app.py",
            "app/changed.py: another process changed it",
            "app/open.py: it is still open for writing",
        ]
    );
}

#[test]
fn what_it_replaces_or_removes_is_retired() {
    let mut scene = Scene::new();
    for name in ["named", "removed.py", "same.py", "untouched.py"] {
        scene.enrolled(name, name);
    }
    scene.writes("named", "new");
    scene.writes("same.py", "same.py");
    for name in ["removed.py", "untouched.py"] {
        fs::remove_file(scene.root.join(name)).unwrap();
    }
    scene
        .touched
        .departures
        .insert(scene.root.join("removed.py").into());
    assert_eq!(
        scene.effects(),
        [
            "enrol named",
            "remove named",
            "retire named",
            "keep same.py",
            "remove removed.py",
            "retire removed.py",
        ]
    );
}

#[test]
fn an_enrolled_file_that_it_moves_stays_enrolled_unless_it_was_changed() {
    let mut scene = Scene::new();
    scene.enrolled("app/a.py", "a");
    scene.enrolled("app/b.py", "b");
    scene.enrolled("elsewhere.py", "c");
    scene.drop_file("app/b.py", "x");
    scene.drop_file("app/copy.py", "c");
    scene.moves("app", "old");
    assert_eq!(
        scene.effects(),
        [
            "enrol old/a.py",
            "remove app/a.py",
            "retire app/a.py",
            "remove app/b.py",
            "retire app/b.py"
        ]
    );
}

#[test]
fn an_addition_to_a_file_counts_only_if_the_rest_was_enrolled() {
    let mut scene = Scene::new();
    scene.enrolled("a.sh", "old");
    scene.enrolled("b.sh", "old");
    scene.writes("a.sh", "old new").0.inherited = 3;
    scene.writes("b.sh", "bad new").0.inherited = 3;
    scene.writes("c.sh", "old").0.inherited = 3;
    assert_eq!(
        scene.effects(),
        [
            "enrol a.sh",
            "remove a.sh",
            "retire a.sh",
            "b.sh: part of it was there before, and was not enrolled",
            "c.sh: part of it was there before, and was not enrolled",
        ]
    );
}

#[test]
fn bans_and_revocations_hold() {
    let mut scene = Scene::new();
    for name in ["allowed.py", "banned.py", "revoked/a.py"] {
        scene.writes(name, name);
    }
    let revoke = revocation::revoke(&scene.root.join("revoked").into()).unwrap();
    let edits = [revoke, Edit::Ban(Digest::of(b"banned.py"))];
    let delta = scene.policy.plan(edits).unwrap();
    scene.policy.apply(&delta);
    assert_eq!(
        scene.effects(),
        [
            "enrol allowed.py",
            "banned.py: it is banned",
            "revoked/a.py: its path is revoked"
        ]
    );
}

#[test]
fn a_link_to_a_directory_is_not_followed() {
    let mut scene = Scene::new();
    scene.writes("v2/a.py", "a");
    std::os::unix::fs::symlink("v2", scene.root.join("next")).unwrap();
    scene.moves("next", "current");
    assert_eq!(scene.effects(), ["enrol v2/a.py"]);
}
