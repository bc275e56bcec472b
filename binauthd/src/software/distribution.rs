//! The host's distribution, which is the vendor of its packages.

use std::{fs, sync::LazyLock};

#[derive(Debug, Default)]
pub(crate) struct Distribution {
    /// Such as `debian`.
    pub(crate) id: String,
    /// Such as `12`. Empty on a rolling release.
    pub(crate) release: String,
}

impl Distribution {
    pub(crate) fn of_host() -> &'static Self {
        static HOST: LazyLock<Distribution> = LazyLock::new(|| {
            Distribution::parse(&fs::read_to_string("/etc/os-release").unwrap_or_default())
        });
        &HOST
    }

    fn parse(os_release: &str) -> Self {
        let value = |key| {
            let value = os_release.lines().find_map(|line| line.strip_prefix(key))?;
            Some(value.trim().trim_matches(['"', '\'']).to_owned())
        };
        Self {
            id: value("ID=").unwrap_or_else(|| "linux".into()),
            release: value("VERSION_ID=").unwrap_or_default(),
        }
    }
}
