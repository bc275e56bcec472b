//! The `binauth` command. One file per subcommand.

mod exit;
mod output;

use std::process::ExitCode;

use clap::Parser;

use self::{exit::Outcome, output::Output};

/// Binary authentication: this host runs only what you enrolled, unmodified and in its place
#[derive(Debug, Parser)]
#[command(name = "binauth", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Subcommand)]
enum Command {}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { command, output } = Cli::parse();
    exit::exit_code(run(command, output))
}

fn run(command: Command, output: Output) -> anyhow::Result<Outcome> {
    match command {}
}
