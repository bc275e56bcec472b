//! The configured profiles, numbered for the kernel, and which of them a cgroup has.

use std::collections::BTreeMap;

use binauth_common::profile::{self, Features, MAX_BINDINGS, MAX_CGROUP_LEVELS, Pattern};

use crate::{
    AbsolutePath, Accounts, CgroupPattern, Login, Mode, Name, Protection, Protections, Settings,
    Workspace,
    profile_settings::{Images, Log},
    programs::Programs,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: Name,
    pub settings: Settings,
    pub protections: Protections,
    pub word: profile::Profile,
}

impl Profile {
    fn new(number: u8, name: Name, settings: Settings, host: &Settings) -> Self {
        const ON_AND_ON_TRIAL: [(Features, Features); 5] = [
            (Features::SCRIPTS, Features::AUDIT_SCRIPTS),
            (Features::MEMORY, Features::AUDIT_MEMORY),
            (Features::KERNEL, Features::AUDIT_KERNEL),
            (Features::BPF, Features::AUDIT_BPF),
            (Features::RAW_MEMORY, Features::AUDIT_RAW_MEMORY),
        ];
        let protections = Protections::of(&settings, host);
        let mut features = Features::NONE
            .union_if(
                settings.mode == Some(Mode::Enforce),
                Features::ALWAYS_ENFORCE,
            )
            .union_if(settings.mode == Some(Mode::Audit), Features::ALWAYS_AUDIT)
            .union_if(settings.log.or(host.log) == Some(Log::Runs), Features::RUNS)
            .union_if(settings.containers, Features::CONTAINERS)
            .union_if(
                settings.image_modes().all(|it| it == Images::Any),
                Features::ANY_IMAGE,
            )
            .union_if(settings.builds, Features::BUILDS)
            .union_if(!settings.roles.is_empty(), Features::ROLES)
            .union_if(settings.any_location, Features::ANY_LOCATION)
            .union_if(settings.installs, Features::INSTALLS)
            .union_if(!settings.workspaces.is_empty(), Features::WORKSPACES);
        for ((protection, _, is_on), (on, on_trial)) in
            protections.each().into_iter().zip(ON_AND_ON_TRIAL)
        {
            features = features
                .union_if(is_on, on)
                .union_if(protections.audit.contains(&protection), on_trial);
        }
        Self {
            name,
            settings,
            protections,
            word: profile::Profile::new(number, features),
        }
    }

    fn has_drift_mode(&self) -> bool {
        self.settings.image_modes().any(|it| it == Images::Any)
    }

    pub fn has_homes(&self) -> bool {
        self.settings.workspaces.contains(&Workspace::Home)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Profiles {
    /// By number. The host's is first.
    all: Vec<Profile>,
    /// Without a number, the cgroup keeps its parent's profile.
    bindings: BTreeMap<CgroupPattern, Option<u8>>,
    logins: BTreeMap<Login, u8>,
    /// Empty until the host has been asked.
    pub accounts: Accounts,
    pub features: Features,
    pub(crate) programs: Programs,
    pub(crate) shell_configuration: Vec<AbsolutePath>,
    pub(crate) uncached_mounts: Vec<AbsolutePath>,
}

impl Default for Profiles {
    fn default() -> Self {
        let host = Settings::default();
        Self::of(vec![Profile::new(0, Name::host(), host.clone(), &host)])
    }
}

impl Profiles {
    /// Fails with what contradicts itself.
    pub fn new(declared: &BTreeMap<Name, Settings>, measures: bool) -> Result<Self, String> {
        let mut others = declared.clone();
        let host = others.remove(&Name::host()).unwrap_or_default();
        if others.len() >= profile::Profile::MAX {
            return Err(format!(
                "there may be at most {} profiles",
                profile::Profile::MAX
            ));
        }
        check_host(&host)?;
        let named = [(Name::host(), host.clone())].into_iter().chain(others);
        let all = (0..)
            .zip(named)
            .map(|(number, (name, own))| Profile::new(number, name, own, &host));
        let mut all: Vec<_> = all.into_iter().collect();
        // The list must have every module, and only the kernel rule's hooks see those.
        for Profile { word, .. } in all
            .iter_mut()
            .filter(|it| measures && !it.word.has(Features::KERNEL))
        {
            let on_trial = Features::KERNEL.union(Features::AUDIT_KERNEL);
            *word = profile::Profile::new(word.number(), word.features().union(on_trial));
        }
        let mut profiles = Self::of(all);
        profiles.features = profiles.features.union_if(measures, Features::MEASURE);
        profiles.bind()?;
        Ok(profiles)
    }

    fn of(all: Vec<Profile>) -> Self {
        let host = &all[0];
        let features = all
            .iter()
            .fold(Features::NONE, |sum, profile| {
                sum.union(profile.word.features())
            })
            .union_if(all.len() > 1, Features::BINDINGS)
            .union_if(
                all.iter().any(|it| !it.settings.logins.is_empty()),
                Features::LOGINS,
            )
            .union_if(all.iter().any(Profile::has_homes), Features::HOMES)
            .union_if(all.iter().any(Profile::has_drift_mode), Features::ANY_IMAGE)
            .union_if(
                all.iter().any(|it| it.settings.rootless),
                Features::ROOTLESS,
            )
            .union_if(host.settings.sealed, Features::SEAL)
            .union_if(
                host.protections.audit.contains(&Protection::Sealed),
                Features::AUDIT_SEAL,
            );
        Self {
            bindings: BTreeMap::new(),
            logins: BTreeMap::new(),
            accounts: Accounts::default(),
            features,
            programs: Programs::default(),
            shell_configuration: Vec::new(),
            uncached_mounts: Vec::new(),
            all,
        }
    }

    fn bind(&mut self) -> Result<(), String> {
        if self.iter().filter(|it| it.settings.rootless).count() > 1 {
            return Err("only one profile may have `rootless = true`".into());
        }
        for profile @ Profile {
            name,
            settings,
            word,
            ..
        } in &self.all[1..]
        {
            if settings.sealed {
                return Err(format!(
                    "`sealed` is for the whole host: move it from [profile.{name}] to [profile.host]"
                ));
            }
            check_containers(profile)?;
            for login in &settings.logins {
                let earlier = self.logins.insert(login.clone(), word.number());
                if earlier.is_some_and(|earlier| earlier != word.number()) {
                    return Err(format!(
                        "the login {login} in [profile.{name}] is also bound elsewhere"
                    ));
                }
            }
            let units = settings.units.iter().map(|unit| &unit.cgroup);
            let own = settings.cgroups.iter().chain(units).cloned();
            let own = own.chain([CgroupPattern::for_run(name)]);
            let own = own.map(|pattern| (pattern, Some(word.number())));
            let exceptions = settings
                .except
                .iter()
                .map(|pattern| (pattern.clone(), None));
            for (pattern, number) in own.chain(exceptions) {
                if self
                    .bindings
                    .insert(pattern.clone(), number)
                    .is_some_and(|earlier| earlier != number)
                {
                    let pattern = pattern.as_str().escape_debug();
                    return Err(format!(
                        "\"{pattern}\" in [profile.{name}] is also bound or excepted elsewhere"
                    ));
                }
            }
        }
        if self.bindings.len() + self.logins.len() >= MAX_BINDINGS as usize {
            return Err(format!(
                "profiles may name at most {MAX_BINDINGS} cgroups, units and logins"
            ));
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Profile> {
        self.all.iter()
    }

    pub fn host(&self) -> &Profile {
        &self.all[0]
    }

    /// The host's, for a number from before a reload.
    pub fn numbered(&self, number: u8) -> &Profile {
        self.all.get(usize::from(number)).unwrap_or(self.host())
    }

    pub fn named(&self, name: &Name) -> Result<&Profile, NoSuchProfile> {
        let found = self.iter().find(|profile| profile.name == *name);
        found.ok_or_else(|| NoSuchProfile {
            name: name.clone(),
            known: self
                .iter()
                .map(|profile| profile.name.as_str())
                .collect::<Vec<_>>()
                .join(", "),
        })
    }

    /// The entries of the kernel's `BINDINGS`.
    pub fn bindings(&self) -> impl Iterator<Item = (Pattern, profile::Profile)> {
        let cgroups = self.bindings.iter().map(|(pattern, number)| {
            let word = number.map_or(profile::Profile::OF_PARENT, |number| {
                self.numbered(number).word
            });
            (Pattern::of(pattern.as_str()), word)
        });
        let rootless = self.rootless().map(|it| (Pattern::ROOTLESS, it));
        let users = self.known_logins().chain(rootless);
        cgroups.chain(users.map(|(pattern, profile)| (pattern, profile.word)))
    }

    /// The profile of the containers that users run by themselves.
    pub fn rootless(&self) -> Option<&Profile> {
        self.iter().find(|profile| profile.settings.rootless)
    }

    pub fn logins(&self) -> impl Iterator<Item = &Login> {
        self.logins.keys()
    }

    fn known_logins(&self) -> impl Iterator<Item = (Pattern, &Profile)> {
        self.logins.iter().filter_map(|(login, &number)| {
            let id = *self.accounts.numbers.get(login)?;
            let pattern = match login {
                Login::User(_) => Pattern::of_user(id),
                Login::Group(_) => Pattern::of_group(id),
            };
            Some((pattern, self.numbered(number)))
        })
    }

    /// The profile that the hooks give this user's sessions, where no cgroup has one.
    pub fn of_login(&self, uid: u32, groups: &[u32]) -> &Profile {
        let groups = groups.iter().map(|&gid| Pattern::of_group(gid));
        let mut patterns = [Pattern::of_user(uid)].into_iter().chain(groups);
        let bound = patterns.find_map(|own| self.known_logins().filter(|it| it.0 == own).last());
        bound
            .filter(|_| uid != 0)
            .map_or(self.host(), |(_, profile)| profile)
    }

    /// The profile that the hooks give the cgroup at `path`.
    pub fn of_cgroup(&self, path: &str, root_named: impl Fn(&str) -> bool) -> &Profile {
        let ends = path
            .match_indices('/')
            .skip(1)
            .map(|(end, _)| end)
            .chain([path.len()]);
        let mut profile = self.host();
        for level in ends
            .take(MAX_CGROUP_LEVELS as usize)
            .map(|end| &path[..end])
        {
            let ranked = self
                .bindings
                .iter()
                .filter_map(|(pattern, number)| Some((pattern.rank(level)?, *number)));
            if let Some((_, Some(number))) = ranked.max()
                && !profile.settings.containers
                && root_named(level)
            {
                profile = self.numbered(number);
            }
        }
        profile
    }
}

#[derive(Debug, thiserror::Error)]
#[error("there is no profile named {name}; this host has {known}")]
pub struct NoSuchProfile {
    name: Name,
    known: String,
}

fn check_containers(profile: &Profile) -> Result<(), String> {
    let Profile { name, settings, .. } = profile;
    let fault = if is_about_containers(settings) && !settings.containers {
        "needs `containers = true` for `images`, `namespaces`, `rootless` or `builds`"
    } else if (profile.has_drift_mode() || settings.builds) && !settings.roles.is_empty() {
        "can have no `roles` beside images = \"any\" or `builds`"
    } else if settings.builds && settings.rootless {
        "has `builds` and `rootless`, which would let every user run anything"
    } else {
        return Ok(());
    };
    Err(format!("[profile.{name}] {fault}"))
}

fn is_about_containers(settings: &Settings) -> bool {
    settings.containers
        || settings.images.is_some()
        || !settings.namespaces.is_empty()
        || settings.rootless
        || settings.builds
}

fn check_host(host: &Settings) -> Result<(), String> {
    let binds = !(host.cgroups.is_empty() && host.units.is_empty() && host.except.is_empty());
    let fault = if binds
        || !(host.users.is_empty() && host.groups.is_empty() && host.logins.is_empty())
    {
        "has everything that no other profile has, so it names no cgroups, units, logins, users or groups"
    } else if host.mode.is_some() {
        "takes its mode from `binauth mode`"
    } else if is_about_containers(host) || host.installs || !host.roles.is_empty() {
        "takes no `installs`, `roles` or key about containers; give them to a profile of their own"
    } else {
        return Ok(());
    };
    Err(format!("[profile.host] {fault}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::Config,
        profile_settings::{Memory, Scripts},
    };

    fn profiles(text: &str) -> Result<Profiles, String> {
        Profiles::new(&toml::from_str::<Config>(text).unwrap().profile, false)
    }

    #[test]
    fn the_innermost_and_longest_pattern_binds() {
        let shipped = include_str!("../../../../packaging/profiles/container-host.toml");
        let more =
            "[profile.people]\ncgroups = ['/user.slice']\n[profile.web]\nunits = ['web@.service']";
        let profiles = profiles(&format!("{shipped}\n{more}")).unwrap();
        for (path, expected) in [
            ("/", "host"),
            ("/system.slice/docker-registry.service", "host"),
            ("/system.slice/docker-1f.scope", "container"),
            (
                "/machine.slice/libpod-1f.scope/container/web@a.service",
                "container",
            ),
            ("/machine.slice/libpod-conmon-1f.scope", "host"),
            ("/default/name", "container"),
            ("/system.slice/system-web.slice/web@a.service/worker", "web"),
            ("/user.slice/session-1.scope/binauth-run-web", "web"),
            ("/user.slice/own/libpod-1f.scope", "people"),
        ] {
            let found = profiles.of_cgroup(path, |level| !level.contains("/own/"));
            assert_eq!(found.name.as_str(), expected, "{path}");
        }
    }

    #[test]
    fn settings_and_their_trials_are_inherited() {
        let text = "[profile.host]\nmemory = 'no-new-code'\nscripts = 'interpreters'\n\
                    audit = ['memory', 'scripts']\n[profile.web]\nscripts = 'shebang'";
        let profiles = profiles(text).unwrap();
        let web = &profiles.numbered(1).protections;
        assert_eq!(
            (web.memory, web.scripts),
            (Memory::NoNewCode, Scripts::Shebang)
        );
        assert_eq!(web.audit, [Protection::Memory]);
    }

    #[test]
    fn a_login_is_bound_by_its_user_and_then_by_its_first_group() {
        let text = "profile.a.logins = ['ada', '@absent']\nprofile.b.logins = ['@staff']";
        let mut profiles = profiles(text).unwrap();
        let numbers = [
            (Login::User("ada".into()), 1000),
            (Login::Group("staff".into()), 50),
        ];
        profiles.accounts.numbers = numbers.into();
        for (uid, groups, expected) in [
            (1000, &[50][..], "a"),
            (1001, &[1000, 50], "b"),
            (50, &[1000], "host"),
            (0, &[50], "host"),
        ] {
            assert_eq!(profiles.of_login(uid, groups).name.as_str(), expected);
        }
    }

    #[test]
    fn contradictions_are_named() {
        for (text, cause) in [
            ("profile.a.images = 'any'", "containers = true"),
            (
                "profile.a = {containers = true, builds = true, rootless = true}",
                "every user",
            ),
            (
                "profile.a = {containers = true, roles = ['x'], namespaces.x = 'any'}",
                "no `roles`",
            ),
            ("profile.host.installs = true", "a profile of their own"),
            (
                "profile.a.logins = ['@x']\nprofile.b.logins = ['@x']",
                "also bound",
            ),
            ("profile.host.mode = 'audit'", "binauth mode"),
            ("profile.a.sealed = true", "whole host"),
            (
                "profile.a.units = ['x']\nprofile.b.cgroups = ['x.service']",
                "also bound",
            ),
        ] {
            assert!(profiles(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
