//! Man pages and shell completions, made from the same definitions as `--help`.

use std::{
    fs::{self, File},
    path::Path,
};

use clap::CommandFactory;
use clap_complete::Shell;

use super::exit::Outcome;
use crate::daemon;

pub(crate) fn write(mut cli: clap::Command, directory: &Path) -> anyhow::Result<Outcome> {
    let (man, completions) = (directory.join("man"), directory.join("completions"));
    fs::create_dir_all(&man)?;
    fs::create_dir_all(&completions)?;
    clap_mangen::generate_to(cli.clone(), &man)?;
    let service = clap_mangen::Man::new(daemon::Arguments::command()).section("8");
    service.render(&mut File::create(man.join("binauthd.8"))?)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut cli, "binauth", &completions)?;
    }
    Ok(Outcome::Success)
}
