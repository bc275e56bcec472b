//! `explain` against the kernel, on files that are changed at random from a fixed seed.

use std::{collections::BTreeSet, fs, process::Command};

use rustix::{
    fs::{XattrFlags, setxattr},
    io::Errno,
};

use crate::support::*;

const DIRECTORIES: [&str; 2] = ["one", "two"];
const NAMES: [&str; 2] = ["a", "b"];

/// Shell commands on the files `$1` and `$2`. One that does not apply to them fails, harmlessly.
const CHANGES: [&str; 22] = [
    "binauth enroll $1",
    "binauth enroll $1",
    "binauth enroll ${1%/*}",
    "binauth enroll --any-location $1",
    "binauth enroll --user 1000 $1",
    "binauth revoke $1",
    "binauth revoke --digest $(sha256sum <$1 | cut -c-64); binauth undo",
    "echo >>$1",
    "cat $2 >copy; cat copy >$1",
    "mv $2 $1",
    "ln -f $2 $1",
    "ln -sf $2 $1",
    "touch $1",
    "chown 1000:1000 $1",
    "chown 0:0 $1; chmod u+s $1",
    "chmod g+s $1",
    "mount --bind ${2%/*} ${1%/*}",
    "mount -t tmpfs none ${1%/*}",
    "umount --lazy ${1%/*}",
    "dpkg-divert --local --rename --divert $1.moved $1; dpkg-divert --no-rename --remove $1; mv $1.moved $2",
    "dpkg-statoverride --update --add root root 4755 $1; dpkg-statoverride --remove $1",
    "cp $2 target; rm $1; update-alternatives --install $1 random $PWD/target 1",
];

/// xorshift64.
struct Random(u64);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 16) as usize % end
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

pub(super) fn explain_gives_the_kernels_verdict() {
    compare(0x5eed_0001, 40);
}

pub(super) fn explain_gives_the_kernels_verdict_for_long() {
    compare(0x5eed_0002, 300);
}

fn compare(seed: u64, steps: usize) {
    let top = enter_test_directory();
    sh("mkdir one two");
    let _unmount = Afterwards(
        "for directory in one two; do while umount --lazy $directory; do :; done; done
        binauth revoke one two",
    );
    let (mut random, mut history, mut reasons) = (Random(seed), Vec::new(), BTreeSet::new());
    for _ in 0..steps {
        let [file, other] = [(); 2].map(|()| {
            format!(
                "{top}/{}/{}",
                random.pick(&DIRECTORIES),
                random.pick(&NAMES)
            )
        });
        for path in [&file, &other] {
            if fs::metadata(path).is_err() {
                let _ = fs::remove_file(path);
                write_executable(path, &random.pick(&[PROGRAM, SCRIPT]).saying(A));
                history.push(format!("write and enrol {path}"));
                enroll(path);
            }
        }
        match CHANGES.get(random.below(CHANGES.len() + 1)) {
            Some(change) => {
                history.push(format!("set {file} {other}; {change}"));
                let _ = try_sh(&format!("set +e; {}", history[history.len() - 1]));
            }
            None => {
                history.push(format!("setcap cap_net_raw+ep {file}"));
                let attribute = [0x0200_0001, 1 << 13, 0, 0, 0]
                    .map(u32::to_le_bytes)
                    .concat();
                setxattr(
                    &file,
                    "security.capability",
                    &attribute,
                    XattrFlags::empty(),
                )
                .unwrap();
            }
        }
        if fs::metadata(&file).is_err() {
            continue;
        }
        let uid = random.pick(&[0, USER]);
        let explained = binauth!("explain", "--json", "--user", uid.to_string(), &file).json();
        let mut command = if uid == 0 {
            Command::new(&file)
        } else {
            as_user(&file)
        };
        let is_refused = word_of(command.output()) == Err(Errno::PERM);
        assert_eq!(
            explained["verdict"],
            if is_refused { "denied" } else { "allowed" },
            "for uid {uid}: {explained}, after {history:#?}"
        );
        reasons.insert(explained["reason"].to_string());
    }
    assert!(reasons.len() >= 4, "the changes led only to {reasons:?}");
}
