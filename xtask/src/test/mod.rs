//! `cargo xtask test`: the tests on the host, then the suites in guests.

mod host;
mod layers;
mod monitoring;
mod plan;
mod selection;
mod suites;

use std::{path::PathBuf, process::ExitCode, thread};

use anyhow::Result;

use crate::platform::Platform;
use plan::Plan;

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
    /// Run only the tests on the host, or only those in guests
    #[arg(long)]
    only: Option<Place>,
    /// Run the suites on these platforms, whichever they usually run on
    #[arg(long = "platform", value_name = "PLATFORM", value_delimiter = ',')]
    platforms: Vec<Platform>,
    /// How many guests run at once
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// Give the guests this .deb instead of building one
    #[arg(long, value_name = "FILE")]
    deb: Option<PathBuf>,
    /// Run the long tests too, and the whole table of platforms
    #[arg(long)]
    soak: bool,
    /// Give each fuzz test of the signature parsers this many random cases
    #[arg(long, value_name = "CASES")]
    fuzz: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Place {
    Host,
    Guest,
}

impl Options {
    fn matches(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: Vec<String>,
}

impl Tally {
    fn record(&mut self, name: &str, passed: bool, remark: &str) {
        println!(
            "test {name} ... {}{remark}",
            if passed { "ok" } else { "FAILED" }
        );
        if passed {
            self.passed += 1;
        } else {
            self.failed.push(name.to_owned());
        }
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut tally = Tally::default();
    if options.only == Some(Place::Host) {
        host::run(options, &mut tally)?;
    } else {
        let plan = Plan::new(options)?;
        thread::scope(|scope| {
            // Beside the builds and the host's tests, which often leave a core idle. What fails
            // here is tried again, and reported, by the suite that needs it.
            scope.spawn(|| plan.prepare());
            if options.only.is_none() {
                host::run(options, &mut tally)?;
            }
            suites::run(&plan, options, &mut tally)
        })?;
    }
    println!();
    for name in &tally.failed {
        println!("FAILED: {name}");
    }
    println!("{} passed, {} failed", tally.passed, tally.failed.len());
    let success = tally.failed.is_empty() && tally.passed > 0;
    Ok(if success {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
