//! Runs the command from a shell, and reads its JSON.

use std::{path::Path, process::Command};

use serde_json::Value;

pub(crate) struct Ended {
    pub(crate) code: i32,
    pub(crate) lines: Vec<Value>,
    pub(crate) stderr: String,
}

/// Runs a shell script in `directory`, with the built `binauth` as `$B`.
pub(crate) fn sh(directory: &Path, script: &str) -> Ended {
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", script])
        .env("B", env!("CARGO_BIN_EXE_binauth"));
    let output = shell.current_dir(directory).output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    Ended {
        code: output.status.code().unwrap(),
        lines: stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

pub(crate) const IMPORT: &str = "$B import --dry-run --json --format";
