//! The tests that need no guest.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use super::{Options, Tally, layers, monitoring};
use crate::{arch::Arch, cache, cargo::cargo, package, process::Run, setup, target, workspace};

type Check = fn() -> Result<()>;

const PROJECT_CHECKS: [(&str, Check); 6] = [
    (
        "layers::no_modules_import_each_other",
        layers::no_modules_import_each_other,
    ),
    (
        "layers::the_service_neither_downloads_nor_unpacks_archives",
        layers::the_service_neither_downloads_nor_unpacks_archives,
    ),
    (
        "monitoring::the_alerts_fire_when_they_should",
        monitoring::the_alerts_fire_when_they_should,
    ),
    (
        "monitoring::the_dashboards_queries_are_valid",
        monitoring::the_dashboards_queries_are_valid,
    ),
    (
        "delivery::cargo_install_gives_both_programs",
        cargo_install_gives_both_programs,
    ),
    (
        "delivery::lintian_accepts_the_package",
        lintian_accepts_the_package,
    ),
];

pub(super) fn run(options: &Options, tally: &mut Tally) -> Result<()> {
    setup::build_tools()?;
    // The real tools that the tests of formats and version orders compare with.
    setup::apt_install(&[
        "binutils-mingw-w64-x86-64",
        "bzip2",
        "python3-pip",
        "rpm",
        "xz-utils",
        "zstd",
    ])?;
    cargo_test(options, tally)?;
    for (name, check) in PROJECT_CHECKS {
        if options.matches(name) {
            let result = check().inspect_err(|error| println!("{error:#}"));
            tally.record(name, result.is_ok(), "");
        }
    }
    Ok(())
}

fn cargo_test(options: &Options, tally: &mut Tally) -> Result<()> {
    let mut cargo = cargo()
        .args(["test", "--workspace", "--no-fail-fast", "--"])
        .args(&options.filters)
        .envs((options.fuzz).map(|cases| ("BINAUTH_FUZZ_CASES", cases.to_string())))
        .stdout(Stdio::piped())
        .spawn()?;
    for line in BufReader::new(cargo.stdout.take().context("cargo has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match line
            .strip_prefix("test ")
            .and_then(|rest| rest.rsplit_once(" ... "))
        {
            Some((name, result @ ("ok" | "FAILED"))) => tally.record(name, result == "ok", ""),
            _ => println!("{line}"),
        }
    }
    // It did not compile, or a test program crashed.
    if !cargo.wait()?.success() && tally.failed.is_empty() {
        tally.record("cargo test", false, "");
    }
    Ok(())
}

/// Installs the last commit, not the working tree.
fn cargo_install_gives_both_programs() -> Result<()> {
    let root = cache::empty_directory(target().join("installed"))?;
    let commit = Command::new("git")
        .args(["rev-parse", "HEAD"])
        .current_dir(workspace())
        .read()?;
    cargo()
        // The debug profile, as `cargo test` has just built its dependencies.
        .args([
            "install",
            "--locked",
            "--debug",
            "binauthd",
            "--rev",
            commit.trim(),
            "--git",
        ])
        .arg(format!("file://{}", workspace().display()))
        .arg("--root")
        .arg(&root)
        .arg("--target-dir")
        .arg(target())
        // Or this commit's BPF programs would pass for those of the working tree.
        .env_remove("BINAUTH_BPF_TARGET_DIR")
        .run()?;
    for program in ["binauth", "binauthd"] {
        let banner = Command::new(root.join("bin").join(program))
            .arg("--version")
            .read()?;
        let expected = format!("{program} {}", package::VERSION);
        ensure!(
            banner.trim() == expected,
            "{program} --version printed {banner:?}"
        );
    }
    Ok(())
}

fn lintian_accepts_the_package() -> Result<()> {
    setup::apt_install(&["lintian"])?;
    Command::new("lintian")
        .args(["--allow-root", "--fail-on=error,warning"])
        .arg(package::deb(Arch::HOST)?)
        .run()
}
