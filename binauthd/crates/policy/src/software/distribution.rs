//! A distribution, which is the vendor of its packages.

#[derive(Debug, Default)]
pub struct Distribution {
    /// Such as `debian`.
    pub id: String,
    /// Such as `12`. Empty on a rolling release.
    pub release: String,
    /// Such as `12 (bookworm)`.
    version: String,
}

impl Distribution {
    /// The release as advisories name it.
    pub fn advisory_release(&self) -> String {
        if self.id.eq_ignore_ascii_case("openeuler") {
            // Its service packs share one number: `22.03 (LTS-SP4)` is `22.03-LTS-SP4`.
            self.version.replace(['(', ')'], "").replace(' ', "-")
        } else {
            self.release.clone()
        }
    }

    pub fn parse(os_release: &str) -> Self {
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
