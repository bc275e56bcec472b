//! `cargo xtask bench`. `docs/performance.md` gives the method.

mod chart;
mod report;
mod samples;
mod sections;

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use xtask::{package, platform::Platform};

use crate::{samples::Results, sections::Section};

/// Measures binauth beside fapolicyd and IMA, in guests. Writes target/bench/PLATFORM/
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// The sections to run; by default, all. Earlier results of the others are kept
    sections: Vec<Section>,
    #[arg(long, default_value_t = Platform::MAIN, value_enum)]
    platform: Platform,
    /// Whom to measure beside binauth and no enforcement
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "logged,hardened,uncached,fapolicyd,ima")]
    #[arg(value_parser = ["logged", "hardened", "uncached", "fapolicyd", "ima"])]
    beside: Vec<String>,
    /// Measure this .deb instead of building one
    #[arg(long, value_name = "FILE")]
    deb: Option<PathBuf>,
    /// Only write the reports again, from the earlier results
    #[arg(long, conflicts_with = "sections")]
    report: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let directory = xtask::target()
        .join("bench")
        .join(options.platform.to_string());
    fs::create_dir_all(&directory)?;
    let path = |section: &Section| directory.join(format!("{}.samples", section.name()));
    let is_wanted =
        |section: &&Section| options.sections.is_empty() || options.sections.contains(section);
    for section in Section::value_variants()
        .iter()
        .filter(is_wanted)
        .filter(|_| !options.report)
    {
        eprintln!("Measuring: {}", section.name());
        let deb = options
            .deb
            .clone()
            .map_or_else(|| package::deb(options.platform.system.arch), Ok)?;
        fs::write(
            path(section),
            section.run(options.platform, &deb, &options.beside)?,
        )?;
    }
    let mut results = Results::default();
    for section in Section::value_variants()
        .iter()
        .filter(|section| path(section).exists())
    {
        results.add(section.name(), &fs::read_to_string(path(section))?);
    }
    let tables = report::tables(&results);
    fs::write(
        directory.join("results.json"),
        serde_json::to_string_pretty(&results)?,
    )?;
    fs::write(directory.join("results.md"), &tables)?;
    fs::write(
        directory.join("overhead.svg"),
        chart::overhead_chart(&results),
    )?;
    println!("{tables}\nResults are in {}", directory.display());
    Ok(())
}
