//! Printing for people and for programs.

use std::{
    fmt::Display,
    io::{self, Write},
};

use binauth_policy::text::{json_line, printable};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Output {
    /// Print one JSON object per line
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl Output {
    /// Prints one result: `value` with `--json`, otherwise `text`.
    pub(crate) fn item(self, value: &impl Serialize, text: impl Display) -> io::Result<()> {
        if self.json {
            writeln!(io::stdout(), "{}", json_line(value)?)
        } else {
            self.prose(text)
        }
    }

    /// Prints text that has no JSON form, such as a heading or a total.
    pub(crate) fn prose(self, text: impl Display) -> io::Result<()> {
        if self.json {
            return Ok(());
        }
        writeln!(io::stdout(), "{}", printable(&text.to_string()))
    }
}

/// Prints to standard error, which may be closed.
pub(crate) fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "binauth: {}", printable(&text.to_string()));
}

/// A bar on standard error, drawn only on a terminal and cleared when dropped. Whoever does the
/// work sets its length.
pub(crate) fn progress(action: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent}%, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0)
        .with_message(action)
        .with_style(style.progress_chars("=> "))
}
