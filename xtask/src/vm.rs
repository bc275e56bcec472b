//! `cargo xtask vm`: a guest to try things in.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    guest::{Ending, Guest, INSTALL, Image, Kernel, Machine},
    package,
    platform::Platform,
    process::shell_quoted,
};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = Platform::MAIN, value_enum)]
    platform: Platform,
    /// Start after `binauth init` and `binauth mode enforce`
    #[arg(long, conflicts_with = "bare")]
    enforcing: bool,
    /// Start from plain Debian, without building the package
    #[arg(long)]
    bare: bool,
    /// Use this .deb instead of building one
    #[arg(long, value_name = "FILE", conflicts_with = "bare")]
    deb: Option<PathBuf>,
    /// Add this Debian package to the image
    #[arg(long = "with", value_name = "PACKAGE")]
    packages: Vec<String>,
    /// Load this kernel module
    #[arg(long = "module", value_name = "NAME")]
    modules: Vec<String>,
    /// Add this to the kernel's command line
    #[arg(long, value_name = "SETTING")]
    append: Vec<String>,
    /// Make the clock count instructions, as the benchmark does
    #[arg(long)]
    count_instructions: bool,
    /// A program and its arguments, or one argument that is a shell script
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let platform = options.platform;
    let build = || package::deb(platform.system.arch);
    let deb = (!options.bare)
        .then(|| options.deb.clone().map_or_else(build, Ok))
        .transpose()?;
    let mut disk = Image {
        packages: options.packages.clone(),
        ..Image::default()
    }
    .build(platform.system)?;
    let mut install = String::new();
    match &deb {
        Some(deb) if options.enforcing => disk = disk.enforcing(deb)?,
        Some(_) => {
            install = format!("{INSTALL} >/var/log/install.log 2>&1 || cat /var/log/install.log")
        }
        None => {}
    }
    let mut guest = Guest::new(&format!("vm-{platform}"), &disk)?;
    if let Some(deb) = &deb {
        guest.share_package(deb)?;
    }
    let mut machine = Machine {
        modules: options.modules.clone(),
        count_instructions: options.count_instructions,
        ..Machine::quick(platform)
    };
    if options.count_instructions {
        // Or perf would take a sample only at each tick.
        machine.command_line.push("highres=on".into());
    }
    machine.command_line.extend_from_slice(&options.append);

    eprintln!(
        "Booting Linux {}. Its /share is {}",
        Kernel::of(platform)?.release,
        guest.share().display()
    );
    let ending = if options.command.is_empty() {
        let shell = "TERM=xterm setsid --ctty --wait bash --login <>$JOB_TERMINAL >&0 2>&0";
        guest.interact(&machine, &format!("{install}\n{shell}"))?
    } else {
        let script = format!("{install}\nset +e\n{}", script_for(&options.command));
        guest.boot(&machine, &script, |line| println!("{line}"))?
    };
    Ok(match ending {
        Ending::Exited(code) => ExitCode::from(code),
        Ending::PowerCut => ExitCode::FAILURE,
    })
}

fn script_for(command: &[String]) -> String {
    match command {
        [script] => script.clone(),
        words => words.iter().map(|word| shell_quoted(word) + " ").collect(),
    }
}
