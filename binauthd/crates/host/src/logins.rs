//! Looks up the users, groups and homes that profiles name. The answers are remembered, so that a
//! directory server which is down for a while takes no session out of its profile.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex},
    time::{Duration, Instant, SystemTime},
};

use binauth_policy::{Accounts, FilePlace, Login, Profile, Profiles, View};

use crate::{accounts, sync::lock};

const USERS: &str = "/etc/passwd";
const GROUPS: &str = "/etc/group";
const HOMES: &str = "/home";
/// How soon a name that is unknown is asked for again.
const RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
struct Memory {
    accounts: Accounts,
    /// When the two files were last changed.
    versions: [Option<SystemTime>; 2],
    asked: Option<Instant>,
}

static MEMORY: LazyLock<Mutex<Memory>> = LazyLock::new(Mutex::default);

pub fn are_needed(profiles: &Profiles) -> bool {
    profiles.logins().next().is_some() || profiles.iter().any(Profile::has_homes)
}

/// Asks again for what may have changed, and with `at_once` for every name that is still unknown.
pub fn look_up(profiles: &Profiles, at_once: bool) {
    if !are_needed(profiles) {
        return;
    }
    let mut memory = lock(&MEMORY).clone();
    let versions = [USERS, GROUPS].map(|path| fs::metadata(path).and_then(|it| it.modified()).ok());
    if versions != memory.versions {
        memory = Memory {
            versions,
            ..Memory::default()
        };
        memory.accounts.homes = homes(&String::from_utf8_lossy(
            &fs::read(USERS).unwrap_or_default(),
        ));
    }
    if at_once || memory.asked.is_none_or(|time| time.elapsed() > RETRY) {
        let numbers = &mut memory.accounts.numbers;
        for login in profiles.logins() {
            if !numbers.contains_key(login)
                && let Ok(number) = number_of(login)
            {
                numbers.insert(login.clone(), number);
            }
        }
        memory.asked = Some(Instant::now());
    }
    *lock(&MEMORY) = memory;
}

pub fn number_of(login: &Login) -> anyhow::Result<u32> {
    match login {
        Login::User(name) => accounts::user(name),
        Login::Group(name) => accounts::group(name),
    }
}

/// What [`look_up`] has found for these profiles. Reads nothing.
pub(crate) fn known(profiles: &Profiles) -> Accounts {
    let mut accounts = lock(&MEMORY).accounts.clone();
    let wanted = BTreeSet::from_iter(profiles.logins());
    accounts.numbers.retain(|login, _| wanted.contains(login));
    if !profiles.iter().any(Profile::has_homes) {
        accounts.homes.clear();
    }
    accounts
}

/// /home, where a directory server's users have theirs too, and the homes of people elsewhere.
fn homes(users: &str) -> BTreeSet<PathBuf> {
    let of_people = users.lines().filter_map(|line| {
        let fields: Vec<_> = line.split(':').collect();
        let uid: u32 = fields.get(2)?.parse().ok()?;
        let home = Path::new(*fields.get(5)?);
        let is_elsewhere = !home.starts_with(HOMES) && home.parent().is_some();
        ((uid == 0 || (1000..65534).contains(&uid)) && is_elsewhere).then_some(home)
    });
    let all = of_people.chain([Path::new(HOMES)]);
    all.map(|home| home.canonicalize().unwrap_or(home.into()))
        .collect()
}

/// Whether the hooks take the file to be in this user's own home.
pub fn is_at_home(view: &View<'_>, place: &FilePlace, uid: u32) -> bool {
    let compiler = view.compiler([0; 2]);
    let homes: Vec<_> = compiler.homes().collect();
    view.mounts.paths_of(place).iter().any(|path| {
        let mut owner = 0;
        for directory in path.as_path().ancestors().skip(1) {
            let own = fs::metadata(directory).map_or(0, |it| it.uid());
            owner = if own == 0 { owner } else { own };
            if homes.contains(&directory) {
                return owner == uid;
            }
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_people_have_homes_outside_the_usual_place() {
        let users = "root:x:0:0::/absent/root:/bin/sh\nsshd:x:100:1::/run/sshd:/bin/false\n\n\
                     a:x:1000:1::/home/a:/bin/sh\nb:x:1001:1::/absent/b:/bin/sh\n\
                     c:x:1002:1::/:/bin/sh\nnobody:x:65534:1::/nonexistent:/bin/false\n+:::";
        let mut found = homes(users);
        assert!(found.remove(&Path::new(HOMES).canonicalize().unwrap_or(HOMES.into())));
        assert_eq!(
            found,
            ["/absent/b", "/absent/root"].map(PathBuf::from).into()
        );
    }
}
