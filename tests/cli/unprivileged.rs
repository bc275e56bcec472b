//! The children that download and unpack.

use std::{
    fs,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

/// Each waits for its input, which never comes, so its state can be read at leisure.
#[test]
fn no_child_reads_its_input_with_any_privilege() {
    let is_root = fs::read_to_string("/proc/self/status")
        .unwrap()
        .contains("\nUid:\t0\t");
    for job in [
        &["download"][..],
        &["gunzip"],
        &["image", "name"],
        &["package"],
        &["packed"],
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_binauth"));
        let mut child = command
            .arg("unprivileged")
            .args(job)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let process = format!("/proc/{}", child.id());
        let read = |name| fs::read_to_string(format!("{process}/{name}")).unwrap();
        while !read("status").contains("\nNoNewPrivs:\t1")
            || !read("status").contains("\nState:\tS")
        {
            assert_eq!(child.try_wait().unwrap(), None, "{job:?}");
            thread::sleep(Duration::from_millis(10));
        }
        let status = read("status");
        assert!(status.contains("\nCapPrm:\t0000000000000000"), "{job:?}");
        assert!(
            !is_root || status.contains("\nUid:\t65534\t65534\t65534\t65534"),
            "{job:?}"
        );
        let limits = read("limits");
        let open_files = limits
            .lines()
            .find_map(|line| line.strip_prefix("Max open files"))
            .unwrap();
        assert_eq!(open_files.trim().starts_with("0 "), job != ["download"]);
        drop(child.stdin.take());
        assert!(child.wait().unwrap().success(), "{job:?}");
    }
}
