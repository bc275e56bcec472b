//! `cargo xtask lint`: rustfmt, clippy and shellcheck, with every warning an error.

use std::{fs, process::Command};

use anyhow::Result;

use crate::{arch::Arch, cargo::cargo, process::Run, setup, target, workspace};

const BPF_MANIFEST: &str = "--manifest-path=binauth-ebpf/Cargo.toml";

pub fn run() -> Result<()> {
    setup::build_tools()?;
    setup::apt_install(&["git", "shellcheck"])?;
    let tracked = in_workspace("git").args(["ls-files", "-z"]).read()?;
    let files = || tracked.split_terminator('\0');

    // By file, since the BPF programs and the guests' samples are outside the workspace.
    let sources = files().filter(|file| file.ends_with(".rs"));
    in_workspace("rustfmt")
        .args(["--check", "--edition=2024"])
        .args(sources)
        .run()?;
    in_workspace("shellcheck")
        .args(files().filter(|file| is_shell_script(file)))
        .run()?;
    cargo()
        .args(["clippy", "--locked", "--workspace", "--all-targets"])
        .args(["--", "--deny=warnings"])
        .run()?;
    ["", "direct"].into_iter().try_for_each(lint_bpf)
}

fn lint_bpf(features: &str) -> Result<()> {
    cargo()
        .args(["clippy", "--locked", BPF_MANIFEST, "--release"])
        .args(["--features", features])
        .args([
            "--target=bpfel-unknown-none",
            "-Zbuild-std=core",
            "--target-dir",
        ])
        .arg(target().join("bpf-lint"))
        .args(["--", "--deny=warnings"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env(
            "RUSTFLAGS",
            format!(r#"--cfg=bpf_target_arch="{}""#, Arch::HOST.machine()),
        )
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", setup::core_source()?)
        .run()
}

fn in_workspace(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(workspace());
    command
}

fn is_shell_script(file: &str) -> bool {
    let text = fs::read_to_string(workspace().join(file)).unwrap_or_default();
    let first_line = text.lines().next().unwrap_or_default();
    file.ends_with(".sh") || first_line.starts_with("#!/") && first_line.ends_with("sh")
}
