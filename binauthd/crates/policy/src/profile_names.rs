//! The names in profiles that no cgroup can ever have.

use crate::{CgroupPattern, Profile, Profiles, Settings, text::quoted};

impl Profile {
    /// The names among its units and cgroups that can never match, each with the reason.
    pub fn impossible_names(&self) -> impl Iterator<Item = String> {
        let Settings {
            units,
            cgroups,
            except,
            ..
        } = &self.settings;
        let units = units
            .iter()
            .filter_map(|unit| Some((&*unit.name, unit.flaw()?)));
        let padded = cgroups
            .iter()
            .chain(except)
            .map(CgroupPattern::as_str)
            .filter(|name| name.trim() != *name)
            .map(|name| (name, "it starts or ends with a blank"));
        units.chain(padded).map(|(name, why)| {
            format!(
                "{} in [profile.{}] binds nothing: {why}",
                quoted(name),
                self.name
            )
        })
    }
}

impl Profiles {
    /// For profiles that are about to be put in force or signed, while someone can correct them.
    pub fn check_names(&self) -> Result<(), String> {
        self.iter()
            .flat_map(Profile::impossible_names)
            .next()
            .map_or(Ok(()), Err)
    }
}
