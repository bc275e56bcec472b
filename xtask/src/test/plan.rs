//! Which suites run on which platforms, and what their guests start from.

use std::process::Command;

use anyhow::Result;
use guest_tests::{Reach, Suite};

use super::{Options, selection};
use crate::{
    arch::Arch,
    cargo, fixture,
    guest::{Image, Kernel},
    platform::Platform,
    process::Run,
};

pub(super) struct Plan {
    pub(super) runs: Vec<(Suite, Platform)>,
}

impl Plan {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let runner = cargo::build_static("guest-tests", Arch::HOST)?.join("runner");
        let listing = Command::new(&runner).arg("list").read()?;
        let mut runs = Vec::new();
        // Platform by platform, or two guests would start by waiting for the same disk.
        for &platform in Platform::TABLE {
            for mut suite in serde_json::from_str::<Vec<Suite>>(&listing)? {
                selection::narrow(&mut suite, options.soak, |name| options.matches(name));
                if runs_on(platform, suite.reach, options) && !suite.boots.is_empty() {
                    runs.push((suite, platform));
                }
            }
        }
        Ok(Self { runs })
    }

    /// Fills the cache with the kernels, images and fixtures, which do not depend on the package.
    pub(super) fn prepare(&self) -> Result<()> {
        for (suite, platform) in &self.runs {
            Kernel::of(*platform)?;
            image(suite).build(platform.system)?;
            if let Some(name) = &suite.fixture {
                fixture::build(name, *platform)?;
            }
        }
        Ok(())
    }
}

fn runs_on(platform: Platform, reach: Reach, options: &Options) -> bool {
    let is_chosen = options.platforms.contains(&platform);
    if !is_chosen && !options.platforms.is_empty() {
        return false;
    }
    let is_main = platform == Platform::MAIN;
    let is_older = [Platform::DEBIAN13_6_12, Platform::DEBIAN12_6_1].contains(&platform);
    let soak = options.soak;
    match reach {
        Reach::Main => is_chosen || is_main,
        Reach::Restarts => is_chosen || platform == Platform::DEBIAN13_6_12 || is_main && soak,
        Reach::Kernels => {
            is_chosen || is_main || platform == Platform::DEBIAN12_6_1 || is_older && soak
        }
        Reach::KernelsInSoak => is_chosen || is_main || is_older && soak,
        Reach::MainInSoak => (is_chosen || is_main) && soak,
        Reach::Architectures => (is_chosen || is_main || platform == Platform::ARM64) && soak,
        Reach::WithModules => (is_chosen || is_older || soak) && platform.has_modules(),
        Reach::WithoutModules => (is_chosen || soak) && !platform.has_modules(),
    }
}

pub(super) fn image(suite: &Suite) -> Image {
    Image {
        packages: suite.packages.clone(),
        script: suite.image_script.clone(),
        stock_boot: false,
    }
}
