//! `cargo xtask demo`: binauth's main job, for real, in a throwaway guest.

use anyhow::{Result, ensure};

use crate::{
    guest::{Ending, Guest, Image, Kernel, Machine},
    package,
};

pub fn run(kernel: Kernel) -> Result<()> {
    let deb = package::deb()?;
    let mut guest = Guest::new("demo", &Image::default().build()?)?;
    guest.share_package(&deb)?;
    println!(
        "Booting a throwaway Debian 12 guest with Linux {kernel}. Nothing is enforced on this machine."
    );
    let story = include_str!("../guest/demo.sh");
    let ending = guest.boot(&Machine::quick(kernel), story, |line| println!("{line}"))?;
    ensure!(
        ending == Ending::Exited(0),
        "the demo failed; see {}",
        guest.logs().display()
    );
    Ok(())
}
