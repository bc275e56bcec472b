//! The options of systemd.exec(5) that change a service's mounts, users or system calls. Under each,
//! enrolled code runs and other code does not.

use std::{fs, process::Command};

use crate::support::*;

/// Within a line, the options go together. `HERE` is the test's directory.
const OPTIONS: [&[&str]; 8] = [
    &[
        "DynamicUser=yes",
        "StateDirectory=sandbox",
        "RuntimeDirectory=sandbox",
        "CacheDirectory=sandbox",
        "LogsDirectory=sandbox",
        "SetCredential=name:value",
    ],
    &[
        "ProtectSystem=strict",
        "ProtectHome=tmpfs",
        "PrivateTmp=yes",
        "PrivateDevices=yes",
        "ProtectKernelTunables=yes",
        "ProtectKernelModules=yes",
        "ProtectKernelLogs=yes",
        "ProtectControlGroups=yes",
        "ProtectClock=yes",
        "ProtectHostname=yes",
        "ProtectProc=invisible",
        "ProcSubset=pid",
        "PrivateNetwork=yes",
        "PrivateIPC=yes",
        "PrivateMounts=yes",
        "PrivateUsers=yes",
        "User=user",
    ],
    &[
        "NoNewPrivileges=yes",
        "MemoryDenyWriteExecute=yes",
        "LockPersonality=yes",
        "RestrictNamespaces=yes",
        "RestrictRealtime=yes",
        "RestrictSUIDSGID=yes",
        "RestrictAddressFamilies=AF_UNIX",
        "RestrictFileSystems=ext4 tmpfs proc",
        "SystemCallFilter=@system-service",
        "SystemCallArchitectures=native",
        "CapabilityBoundingSet=",
        "SecureBits=noroot",
        "KeyringMode=private",
        "RemoveIPC=yes",
    ],
    &[
        "TemporaryFileSystem=/tmp:mode=1777",
        "ReadOnlyPaths=/usr",
        "ReadWritePaths=/var",
        "InaccessiblePaths=/home",
        "NoExecPaths=/var",
        "ExecPaths=/usr",
        "BindPaths=HERE:/mnt",
        "BindReadOnlyPaths=/usr/lib",
        "MountFlags=slave",
    ],
    &["RootDirectory=HERE/root"],
    &["RootImage=HERE/root.raw"],
    &["MountImages=HERE/tools.raw:HERE/tools"],
    &[
        "ExtensionDirectories=HERE/extension",
        "ExtensionImages=HERE/image.raw",
    ],
];
/// These came with systemd 257, whose `systemd-run` knows three of them only by these names.
const NEWER_OPTIONS: &[&str] = &[
    "PrivateTmpEx=disconnected",
    "PrivateUsersEx=identity",
    "PrivatePIDs=yes",
    "ProtectControlGroupsEx=strict",
];

/// Runs, loads and is refused A and B, in their own places and as copies in /tmp.
const CHECKS: &str = r#"
cp roaming.so b.so /tmp
for program in $(echo ./a ./b /usr/bin/from-* tools/a tools/b); do
    [ ! -e $program ] || $program || echo refused
done
for library in /tmp/roaming.so /tmp/b.so; do
    LD_PRELOAD=$library /bin/true 2>/dev/null | grep . || echo refused
done
rm /tmp/roaming.so /tmp/b.so"#;

fn prepare() -> (String, Afterwards) {
    let directory = enter_test_directory();
    for (path, sample, word) in [
        ("a", PROGRAM, A),
        ("b", PROGRAM, B),
        ("roaming.so", LIBRARY, "roams"),
        ("b.so", LIBRARY, B),
        ("in-image/a", PROGRAM, "image"),
        ("in-image/b", PROGRAM, B),
        ("extension/usr/bin/from-a-directory", PROGRAM, A),
        ("extension/usr/bin/from-b-directory", PROGRAM, B),
        ("image/usr/bin/from-a-image", PROGRAM, "image"),
        ("image/usr/bin/from-b-image", PROGRAM, B),
    ] {
        write_executable(path, &sample.saying(word));
    }
    fs::write("checks", CHECKS).unwrap();
    sh("for name in extension image; do
            mkdir -p $name/usr/lib/extension-release.d
            echo ID=_any >$name/usr/lib/extension-release.d/extension-release.$name
        done
        mkdir -p tools root/usr/lib root/etc root/tmp root/srv root/proc root/sys root/dev root/run root/var root/root
        cp -P /bin /lib /lib64 root 2>/dev/null || true
        cp /usr/lib/os-release root/etc
        mkfs.ext4 -q -d root root.raw 2M; mkfs.ext4 -q -d image image.raw 2M; mkfs.ext4 -q -d in-image tools.raw 2M
        binauth enroll a extension/usr/bin/from-a-directory
        binauth enroll --any-location roaming.so in-image/a");
    (
        directory,
        Afterwards("binauth revoke roaming.so in-image/a"),
    )
}

fn check(directory: &str, options: &[&str]) {
    let has = |start: &str| options.iter().any(|option| option.starts_with(start));
    let mut command = Command::new("systemd-run");
    command.args([
        "--quiet",
        "--pipe",
        "--wait",
        "--working-directory",
        directory,
    ]);
    for option in options {
        command.args(["--property", &option.replace("HERE", directory)]);
    }
    if has("Root") {
        command.args([
            "--property=BindReadOnlyPaths=/usr /srv",
            "--property=PrivateTmp=yes",
        ]);
    }
    let mut expected = vec![A, "refused"];
    let extensions = [("ExtensionDirectories", A), ("ExtensionImages", "image")];
    let words: Vec<_> = extensions
        .iter()
        .filter(|(option, _)| has(option))
        .map(|it| it.1)
        .collect();
    expected.extend(&words);
    expected.extend(words.iter().map(|_| "refused"));
    if has("MountImages") {
        expected.extend(["image", "refused"]);
    }
    expected.extend(["roams", "refused"]);
    let finished = finish(command.args(["/bin/sh", "checks"]));
    let printed: Vec<_> = finished.succeeds().stdout.lines().collect();
    assert_eq!(printed, expected, "{options:?}: {}", finished.stderr);
}

fn groups() -> impl Iterator<Item = &'static [&'static str]> {
    let version = sh("systemctl --version");
    let version: u32 = version.split(' ').nth(1).unwrap().parse().unwrap();
    OPTIONS
        .into_iter()
        .chain((version >= 257).then_some(NEWER_OPTIONS))
}

pub(super) fn only_enrolled_code_runs_in_a_sandbox() {
    let (directory, _revoke) = prepare();
    groups().for_each(|options| check(&directory, options));
}

pub(super) fn only_enrolled_code_runs_under_each_option_alone() {
    let (directory, _revoke) = prepare();
    for option in groups().flatten() {
        // A read-only /tmp is no fault of binauth's.
        let writable = option
            .starts_with("ProtectSystem")
            .then_some("ReadWritePaths=/tmp");
        let options: Vec<_> = [*option].into_iter().chain(writable).collect();
        check(&directory, &options);
    }
}
