//! Asking the daemon, and changing its policy.

use std::os::fd::{AsRawFd, OwnedFd};
use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::Path,
};

use guest_tests::RUNNER;
use serde_json::Value;

use super::{Afterwards, PROGRAM, assert_refused, binauth, sh, try_sh, wait_until};

/// Tests restart the service more often than systemd's limit allows.
pub(crate) const RESTART: &str = "systemctl reset-failed binauthd; systemctl restart binauthd";

/// A script that fills the store's filesystem. A large write leaves room behind, and so does space
/// that was reserved and is released by a sync.
pub(crate) const FILL_THE_DISK: &str = "for size in 1M 1k 1k; do
        dd if=/dev/zero bs=$size 2>&1 >>/var/lib/binauth/filler | grep -q 'No space left'
        sync
    done";

#[track_caller]
pub(crate) fn status() -> Value {
    binauth!("status", "--json").succeeds().json()
}

#[track_caller]
pub(crate) fn enroll(path: impl AsRef<Path>) {
    binauth!("enroll", path.as_ref()).succeeds();
}

/// The reason that `explain` gives, having checked that its verdict and exit code agree with it.
#[track_caller]
pub(crate) fn explained(path: impl AsRef<Path>) -> String {
    let finished = binauth!("explain", "--json", path.as_ref());
    let answer = finished.json_lines().into_iter().next();
    let answer = answer.unwrap_or_else(|| panic!("no answer: {finished:?}"));
    let allowed = answer["reason"] == "enrolled";
    assert_eq!(answer["verdict"] == "allowed", allowed, "{answer}");
    finished.exits(if allowed { 0 } else { 1 });
    answer["reason"].as_str().unwrap().to_owned()
}

/// The records of files at or under `path`.
#[track_caller]
pub(crate) fn records_under(path: impl AsRef<Path>) -> Vec<Value> {
    let path = std::path::absolute(path).unwrap();
    let mut records = binauth!("list", "--json").succeeds().json_lines();
    records.retain(|record| Path::new(record["path"].as_str().unwrap_or("")).starts_with(&path));
    records
}

#[track_caller]
pub(crate) fn events() -> Vec<Value> {
    binauth!("events", "--json").succeeds().json_lines()
}

/// Waits for an event about `path` from `hook`, and returns the latest.
#[track_caller]
pub(crate) fn event_for(path: &str, hook: &str) -> Value {
    let mut found = None;
    wait_until(&format!("there is a {hook} event for {path}"), || {
        found = events()
            .into_iter()
            .rfind(|event| event["path"] == path && event["hook"] == hook);
        found.is_some()
    });
    found.unwrap()
}

/// The sum of the series that start with `prefix`, of which there must be one at least.
#[track_caller]
pub(crate) fn metric(prefix: &str) -> f64 {
    let mut connection = TcpStream::connect("127.0.0.1:9746").unwrap();
    let request = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    connection.write_all(request).unwrap();
    let mut page = String::new();
    connection.read_to_string(&mut page).unwrap();
    let values: Vec<f64> = (page.lines().filter(|line| line.starts_with(prefix)))
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect();
    assert!(!values.is_empty(), "no {prefix} in {page}");
    values.iter().sum()
}

/// What the daemon has logged in this boot.
#[track_caller]
pub(crate) fn daemon_log() -> String {
    sh("journalctl --sync; journalctl --boot --unit=binauthd --output=cat")
}

/// A number in one of the daemon's files under /proc, such as `VmRSS:` in `status`.
#[track_caller]
pub(crate) fn daemon_figure(file: &str, key: &str) -> u64 {
    let pid = sh("systemctl show --property=MainPID --value binauthd");
    proc_figure(&format!("/proc/{pid}/{file}"), key)
}

#[track_caller]
pub(crate) fn proc_figure(path: &str, key: &str) -> u64 {
    let text = fs::read_to_string(path).unwrap();
    let line = text
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// Settings that hold until this is dropped.
pub(crate) struct Configured(#[expect(dead_code, reason = "runs when dropped")] Afterwards);

#[track_caller]
pub(crate) fn configured(settings: &str) -> Configured {
    Configured(Afterwards(
        "rm /etc/binauth/conf.d/test.toml; binauth reload",
    ))
    .changed_to(settings)
}

impl Configured {
    #[track_caller]
    pub(crate) fn changed_to(self, settings: &str) -> Self {
        fs::write("/etc/binauth/conf.d/test.toml", settings).unwrap();
        sh("systemctl reload binauthd");
        self
    }
}

/// Puts the host in audit mode until the result is dropped.
#[track_caller]
pub(crate) fn auditing() -> Afterwards {
    binauth!("mode", "audit").succeeds();
    Afterwards("systemctl reset-failed binauthd; systemctl start binauthd; binauth mode enforce")
}

/// Stops the daemon until the result is dropped, so that it loses every race.
#[track_caller]
pub(crate) fn frozen() -> Afterwards {
    sh("pkill -STOP -x binauthd");
    Afterwards("pkill -CONT -x binauthd")
}

/// How many sets of binauth's BPF programs are attached.
pub(crate) fn program_sets() -> usize {
    attached("mmap_file")
}

/// How many BPF programs of this name are attached.
pub(crate) fn attached(program: &str) -> usize {
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let is_named = |link: &OwnedFd| {
        let details =
            fs::read_to_string(format!("/proc/self/fdinfo/{}", link.as_raw_fd())).unwrap();
        let tag = details
            .lines()
            .find_map(|line| line.strip_prefix("prog_tag:"));
        tag.is_some_and(|tag| symbols.contains(&format!("bpf_prog_{}_{program}\t", tag.trim())))
    };
    super::bpf_links().filter(is_named).count()
}

/// The host has finished booting with no unit failed.
#[track_caller]
pub(crate) fn assert_healthy() {
    let state = try_sh("systemctl is-system-running --wait").stdout;
    assert_eq!(state.trim(), "running", "{}", sh("systemctl --failed"));
}

/// The daemon says that it enforces, and it does.
#[track_caller]
pub(crate) fn assert_enforcing() {
    let status = status();
    assert!(
        status["mode"] == "enforce" && status["enforcing"] == true,
        "{status}"
    );
    assert_refused(PROGRAM.unenrolled("/srv/b"));
}

/// Under the fallback policy, the tests can run only as part of a package.
pub(crate) fn add_runner_to_a_package() {
    sh(&format!(
        "echo {RUNNER} >>/var/lib/dpkg/info/base-files.list
        md5sum {RUNNER} | sed 's| /| |' >>/var/lib/dpkg/info/base-files.md5sums"
    ));
}

/// Puts it where modprobe looks, if the architecture has one.
pub(crate) fn install_the_msr_driver() {
    if super::IS_X86 {
        sh("directory=/usr/lib/modules/$(uname -r); mkdir -p $directory
            cp /share/msr.ko* $directory; depmod 2>/dev/null; binauth enroll $directory/msr.ko*");
    }
}
