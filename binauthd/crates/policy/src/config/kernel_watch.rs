//! The `[kernel_watch]` table of the configuration.

use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub enabled: bool,
    #[serde(deserialize_with = "super::bundle::interval")]
    pub every: Duration,
    pub on_change: OnChange,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            every: Duration::from_secs(60),
            on_change: OnChange::Report,
        }
    }
}

impl Settings {
    /// A host that is to panic is locked where it cannot, or must not.
    pub fn can_lock(&self) -> bool {
        self.enabled && self.on_change != OnChange::Report
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnChange {
    Report,
    Lock,
    Panic,
}

#[cfg(test)]
mod tests {
    use binauth_common::profile::Features;

    use crate::config::Config;

    fn parse(settings: &str) -> Option<Config> {
        Config::from_text(&format!("[kernel_watch]\n{settings}")).ok()
    }

    #[test]
    fn the_hooks_for_a_lock_come_only_with_a_setting_that_locks() {
        let can_lock = |text| {
            parse(text)
                .unwrap()
                .profiles
                .features
                .has_any(Features::LOCK)
        };
        assert!(can_lock("on_change = 'lock'") && can_lock("on_change = 'panic'"));
        assert!(!can_lock("") && !can_lock("on_change = 'lock'\nenabled = false"));
    }

    #[test]
    fn a_period_is_from_a_second_to_a_day() {
        let seconds = |text| parse(text).map(|config| config.kernel_watch.every.as_secs());
        assert_eq!(
            (seconds(""), seconds("every = '5m'")),
            (Some(60), Some(300))
        );
        for wrong in [
            "every = '0s'",
            "every = '25h'",
            "every = 60",
            "on_change = 'halt'",
        ] {
            assert_eq!(seconds(wrong), None, "{wrong}");
        }
    }
}
