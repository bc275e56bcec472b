//! Which distribution this host runs.

use std::{fs, sync::LazyLock};

use binauth_policy::software::distribution::Distribution;

pub fn distribution() -> &'static Distribution {
    static HOST: LazyLock<Distribution> = LazyLock::new(|| {
        let text = fs::read_to_string("/etc/os-release")
            .or_else(|_| fs::read_to_string("/usr/lib/os-release"));
        Distribution::parse(&text.unwrap_or_default())
    });
    &HOST
}
