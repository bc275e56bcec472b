//! The host's distribution, which is the vendor of its packages.

use std::{fs, sync::LazyLock};

#[derive(Debug, Default)]
pub(crate) struct Distribution {
    /// Such as `debian`.
    pub(crate) id: String,
    /// Such as `12`. Empty on a rolling release.
    pub(crate) release: String,
    /// Such as `12 (bookworm)`.
    version: String,
}

impl Distribution {
    pub(crate) fn of_host() -> &'static Self {
        static HOST: LazyLock<Distribution> = LazyLock::new(|| {
            let text = fs::read_to_string("/etc/os-release")
                .or_else(|_| fs::read_to_string("/usr/lib/os-release"));
            Distribution::parse(&text.unwrap_or_default())
        });
        &HOST
    }

    /// The release as advisories name it.
    pub(crate) fn advisory_release(&self) -> String {
        if self.id.eq_ignore_ascii_case("openeuler") {
            // Its service packs share one number: `22.03 (LTS-SP4)` is `22.03-LTS-SP4`.
            self.version.replace(['(', ')'], "").replace(' ', "-")
        } else {
            self.release.clone()
        }
    }

    pub(super) fn parse(os_release: &str) -> Self {
        let value = |key| {
            let value = os_release.lines().find_map(|line| line.strip_prefix(key))?;
            Some(value.trim().trim_matches(['"', '\'']).to_owned())
        };
        Self {
            id: value("ID=").unwrap_or_else(|| "linux".into()),
            release: value("VERSION_ID=").unwrap_or_default(),
            version: value("VERSION=").unwrap_or_default(),
        }
    }
}
