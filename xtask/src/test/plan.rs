//! Which suites run on which kernels, and what their guests start from.

use std::{path::PathBuf, process::Command};

use anyhow::Result;
use guest_tests::Suite;

use super::{Options, selection};
use crate::{
    cargo, fixture,
    guest::{Image, Kernel},
    process::Run,
};

pub(super) struct Plan {
    /// The program that holds the tests.
    pub(super) runner: PathBuf,
    pub(super) runs: Vec<(Suite, Kernel)>,
}

impl Plan {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let runner = cargo::build_static("guest-tests")?.join("runner");
        let listing = Command::new(&runner).arg("list").read()?;
        let kernels = (options.kernel).map_or(Kernel::ALL.to_vec(), |kernel| vec![kernel]);
        let mut runs = Vec::new();
        // Kernel by kernel, or two guests would start by waiting for the same disk.
        for kernel in kernels {
            for mut suite in serde_json::from_str::<Vec<Suite>>(&listing)? {
                selection::narrow(&mut suite, options.soak, |name| options.matches(name));
                let is_its_kernel =
                    (suite.kernel.as_ref()).is_none_or(|own| *own == kernel.to_string());
                let is_wanted = is_its_kernel || options.soak || options.kernel.is_some();
                if is_wanted && !suite.boots.is_empty() {
                    runs.push((suite, kernel));
                }
            }
        }
        Ok(Self { runner, runs })
    }

    /// Fills the cache with the images and fixtures, which do not depend on the package.
    pub(super) fn prepare(&self) -> Result<()> {
        for (suite, kernel) in &self.runs {
            image(suite).build()?;
            if let Some(name) = &suite.fixture {
                fixture::build(name, *kernel)?;
            }
        }
        Ok(())
    }
}

pub(super) fn image(suite: &Suite) -> Image {
    Image {
        packages: suite.packages.clone(),
        script: suite.image_script.clone(),
    }
}
