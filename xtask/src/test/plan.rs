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
                let platforms = match &options.platforms[..] {
                    [] => usual_platforms(suite.reach, options.soak),
                    chosen => chosen,
                };
                if platforms.contains(&platform) && !suite.boots.is_empty() {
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

fn usual_platforms(reach: Reach, soak: bool) -> &'static [Platform] {
    match reach {
        Reach::Main => &[Platform::MAIN],
        Reach::Kernels => &[
            Platform::MAIN,
            Platform::DEBIAN13_6_12,
            Platform::DEBIAN12_6_1,
        ],
        Reach::Table if soak => Platform::TABLE,
        Reach::Table => &[Platform::MAIN],
    }
}

pub(super) fn image(suite: &Suite) -> Image {
    Image {
        packages: suite.packages.clone(),
        script: suite.image_script.clone(),
        stock_boot: false,
    }
}
