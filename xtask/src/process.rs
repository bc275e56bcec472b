//! Running other programs.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::fs::MetadataExt,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

pub trait Run {
    /// Runs to a successful end. Output goes to standard error, as it is only progress.
    fn run(&mut self) -> Result<()>;
    /// Runs to a successful end, and returns standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(io::stderr()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = (self.stderr(Stdio::inherit()).output())
            .with_context(|| format!("cannot start {}", self.get_program().display()))?;
        ensure!(output.status.success(), "{self:?}: {}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// A command that runs as root, through sudo where needed.
pub fn as_root(program: impl AsRef<OsStr>) -> Command {
    if fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0) {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    sudo
}

/// `word` as one word of a shell command.
pub fn shell_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_word_reaches_the_program_unchanged() {
        let word = "it's $HOME `id` \\ \n*";
        let script = format!("printf %s {}", shell_quoted(word));
        assert_eq!(
            Command::new("sh").args(["-c", &script]).read().unwrap(),
            word
        );
    }
}
