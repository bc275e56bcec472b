//! `cargo xtask demo`: binauth's main job, for real, in a throwaway guest.

use anyhow::{Result, ensure};

use crate::{
    guest::{Ending, Guest, Image, Kernel, Machine},
    package,
    platform::Platform,
};

pub fn run(platform: Platform) -> Result<()> {
    let deb = package::deb(platform.system.arch)?;
    let mut guest = Guest::new("demo", &Image::default().build(platform.system)?)?;
    guest.share_package(&deb)?;
    println!(
        "Booting a throwaway {} guest with Linux {}. Nothing is enforced on this machine.",
        platform.system.release,
        Kernel::of(platform)?.release
    );
    let story = include_str!("../guest/demo.sh");
    let ending = guest.boot(&Machine::quick(platform), story, |line| println!("{line}"))?;
    ensure!(
        ending == Ending::Exited(0),
        "the demo failed; see {}",
        guest.logs().display()
    );
    Ok(())
}
