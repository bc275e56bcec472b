//! The `binauth` command. One file per subcommand.

mod advice;
mod advisories;
mod approve;
mod attest;
mod backup;
mod boot_gate;
mod bundle;
mod change;
mod check;
mod doctor;
mod doctor_profiles;
mod dpkg_deb;
mod enroll;
mod enroll_signed;
mod events;
mod exit;
mod explain;
mod export;
mod history;
mod hook;
mod identify;
mod image;
mod import;
mod init;
mod install;
mod kernel;
mod last_use;
mod learn;
mod left_out;
mod list;
mod maintenance;
mod manual;
mod mode;
mod modules;
mod node;
mod outage;
mod output;
mod packages;
mod request;
mod revoke;
mod revoked;
mod run;
mod scan;
mod scope;
mod seal;
mod selection;
mod sign;
mod signature;
mod status;
mod time;
mod trust;
mod unlisted;
mod unprivileged;
mod verify;
mod watch;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser};

use self::{change::ChangeArgs, exit::Outcome, output::Output};

const EXIT_CODES: &str = "\
Exit codes: 0 done, allowed or valid; 1 refused, modified, invalid, or some items skipped; 2 wrong \
usage; 3 anything else.";

/// Binary authentication: this host runs only what you enrolled, unmodified and in its place
#[derive(Debug, Parser)]
#[command(name = "binauth", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Make the host key, enrol the installed packages, and start the service in audit mode
    Init(init::Init),
    /// Let files run, as they are now and where they are now
    Enroll(enroll::Enroll),
    /// Run an installer, and enrol the code that it leaves in place
    Install(install::Install),
    /// Withdraw records, or ban content everywhere
    Revoke(revoke::Revoke),
    /// Print the records
    List(list::List),
    /// Hash the enrolled files again and compare them with their records
    Verify(verify::Verify),
    /// Find code on disk that would be refused
    Scan(scan::Scan),
    /// Say whether a file may run, why, and what would change that
    Explain(explain::Explain),
    /// Ask the kernel whether files may run, for this user and under this profile
    Check(check::Check),
    /// Run a command under a profile
    Run(run::Run),
    /// Manage the container images that may run
    #[command(subcommand)]
    Image(image::Action),
    /// Lift the seal for a time, with a signature made on another machine
    Unseal(seal::Unseal),
    /// Put a lifted seal back
    Seal(ChangeArgs),
    /// Switch between audit and enforce
    Mode(mode::SetMode),
    /// Show whether the host is enforcing, as measured now
    Status,
    /// Check what this host lacks, and name the fix
    Doctor(doctor::Doctor),
    /// Check that the running kernel has not been changed
    #[command(subcommand)]
    Kernel(kernel::Action),
    /// Print recent refusals, or allowed starts; for anyone but root, their own
    Events(events::Events),
    /// Ask the administrator to let you run a file
    Request(request::Request),
    /// Review what audit mode saw or users asked for, and enrol what you choose
    Approve(approve::Approve),
    /// Confine a service to the programs that it has run
    Learn(learn::Learn),
    /// Enrol what another tool's list allows
    Import(import::Import),
    /// Write the records as another tool's list, or as an inventory
    Export(export::Export),
    /// Find enrolled software that OSV records affect
    Advisories(advisories::Advisories),
    /// Print what this host has run since it booted, or check another host's report
    Attest(attest::Attest),
    /// Say what software a process, or the peer of a Unix socket, is
    Identify(identify::Identify),
    /// Print who changed the policy, when and why
    History(history::History),
    /// Take back one change of the policy
    Undo(maintenance::Undo),
    /// Write the whole policy and its history to a file
    Backup(backup::Backup),
    /// Replace the whole policy, mode included, with a backup
    Restore(backup::Restore),
    /// Replace the host key, as each clone of an image should
    Rekey(maintenance::Rekey),
    /// Apply the configuration files, or fail and keep the old configuration
    Reload(ChangeArgs),
    /// Sign programs, libraries and modules in place, and other files in FILE.p7s
    Sign(sign::Sign),
    /// Check signatures against the certificates that you name
    #[command(subcommand)]
    Signature(signature::Action),
    /// For package managers, mkinitramfs and the boot
    #[command(hide = true, subcommand)]
    Hook(hook::Hook),
    /// Manage the signers that this host trusts
    #[command(subcommand)]
    Trust(trust::Action),
    /// Build, inspect and apply signed policy for many hosts
    #[command(subcommand)]
    Bundle(bundle::Action),
    /// Set a Kubernetes node up and run binauthd on it. Run by the DaemonSet
    Node(node::Node),
    /// Enrol signed files in the watched directories as they appear. Run by binauth-watch.service
    Watch,
    /// For binauth and binauthd themselves
    #[command(hide = true, subcommand)]
    Unprivileged(unprivileged::Job),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Manual { directory: PathBuf },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if dpkg_deb::is_called() {
        return exit::exit_code(dpkg_deb::run());
    }
    let Cli { command, output } = Cli::parse();
    exit::exit_code(run(command, output))
}

fn run(command: Command, output: Output) -> anyhow::Result<Outcome> {
    if !matches!(command, Command::Node(_) | Command::Unprivileged(_)) {
        node::leave_pod()?;
    }
    match command {
        Command::Init(command) => command.run(output),
        Command::Enroll(command) => command.run(output),
        Command::Install(command) => command.run(output),
        Command::Revoke(command) => command.run(output),
        Command::List(command) => command.run(output),
        Command::Verify(command) => command.run(output),
        Command::Scan(command) => command.run(output),
        Command::Explain(command) => command.run(output),
        Command::Check(command) => command.run(output),
        Command::Run(command) => command.run(),
        Command::Image(command) => command.run(output),
        Command::Unseal(command) => command.run(output),
        Command::Seal(options) => seal::seal(options, output),
        Command::Mode(command) => command.run(output),
        Command::Status => status::run(output),
        Command::Doctor(command) => command.run(output),
        Command::Kernel(command) => command.run(output),
        Command::Events(command) => command.run(output),
        Command::Approve(command) => command.run(output),
        Command::Request(command) => command.run(output),
        Command::Learn(command) => command.run(output),
        Command::History(command) => command.run(output),
        Command::Import(command) => command.run(output),
        Command::Export(command) => command.run(),
        Command::Advisories(command) => command.run(output),
        Command::Attest(command) => command.run(output),
        Command::Identify(command) => command.run(output),
        Command::Undo(options) => maintenance::undo(options, output),
        Command::Backup(command) => command.run(output),
        Command::Restore(command) => command.run(output),
        Command::Rekey(options) => maintenance::rekey(options, output),
        Command::Reload(options) => maintenance::reload(options, output),
        Command::Sign(command) => command.run(output),
        Command::Signature(command) => command.run(output),
        Command::Hook(hook) => hook.run(),
        Command::Trust(command) => command.run(output),
        Command::Bundle(command) => command.run(output),
        Command::Node(command) => command.run(),
        Command::Watch => watch::run(),
        Command::Unprivileged(job) => job.run().map(|()| Outcome::Success),
        Command::Manual { directory } => manual::write(Cli::command(), &directory),
    }
}
