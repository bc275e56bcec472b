use std::process::ExitCode;

use clap::Parser;
use xtask::{
    cargo, demo,
    guest::{Image, Kernel},
    lint, package,
    platform::Platform,
    process::Run,
    setup, test, vm,
};

/// Builds, packages and tests binauth. Each task sets up what it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the build tools, and fetch the main guest's kernel and image
    Setup,
    /// Install, enforce and tamper in a throwaway guest
    Demo {
        #[arg(long, default_value_t = Platform::MAIN, value_enum)]
        platform: Platform,
    },
    /// Run the unit, CLI and guest tests
    Test(test::Options),
    /// Write the packages to target/dist
    Package,
    /// Open a shell, or run one command, in a guest with the package installed
    Vm(vm::Options),
    /// Measure binauth beside fapolicyd and IMA
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run rustfmt, clippy and shellcheck
    Lint,
}

fn main() -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    let result = match Task::parse() {
        Task::Setup => set_up().map(succeeded),
        Task::Demo { platform } => demo::run(platform).map(succeeded),
        Task::Test(options) => test::run(&options),
        Task::Package => package::all().map(succeeded),
        Task::Vm(options) => vm::run(&options),
        Task::Bench { arguments } => (cargo::cargo()
            .args(["run", "--quiet", "--package=bench", "--"])
            .args(arguments))
        .run()
        .map(succeeded),
        Task::Lint => lint::run().map(succeeded),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn set_up() -> anyhow::Result<()> {
    setup::build_tools()?;
    Kernel::of(Platform::MAIN)?;
    Image::default().build(Platform::MAIN.system).map(drop)
}
