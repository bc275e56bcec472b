//! The day on which each enrolled file was last used, and the programs that each service has run.
//! It goes by path, so that it outlasts upgrades, and no verdict depends on it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use binauth_host::{files, filesystems::Filesystems, processes, sync::lock};
use binauth_policy::{Digest, Policy, RawPath, module};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::{control::protocol::LastUse, enforcer::Handle};

const MAX_CONTENTS: usize = 100_000;
const MAX_SERVICES: usize = 2048;
const MAX_PROGRAMS: usize = 4096;
/// What a power cut can lose. The hooks report again whatever is used after it.
const SAVE_INTERVAL: Duration = Duration::from_secs(60);
/// Boots stay fast that way, and a process that ends sooner has passed the hooks.
const FIRST_SURVEY: Duration = Duration::from_secs(600);

#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    since: Date,
    /// By day, since a path cannot be a key in JSON.
    paths: BTreeMap<Date, Vec<RawPath>>,
    /// Of files that ran where no record is, as any-location records allow.
    contents: BTreeMap<Digest, Date>,
    services: BTreeMap<String, BTreeSet<RawPath>>,
    /// When a container was last started from each enrolled image, by its ID.
    #[serde(default)]
    images: BTreeMap<Digest, Timestamp>,
}

struct Known {
    /// Without its paths.
    stored: Stored,
    paths: BTreeMap<RawPath, Date>,
    is_unsaved: bool,
    saved: Instant,
    surveyed: Option<Date>,
}

pub(crate) struct LastUses {
    file: PathBuf,
    started: Instant,
    known: Mutex<Known>,
}

fn day_of(time: Timestamp) -> Date {
    time.to_zoned_datetime(TimeZone::UTC).date()
}

/// The system's service that has this cgroup. A template's instances count as one.
fn service_of(cgroup: &str) -> Option<String> {
    let unit = cgroup
        .split('/')
        .find(|name| !name.is_empty() && !name.ends_with(".slice"))?;
    let name = unit
        .strip_prefix('_')
        .unwrap_or(unit)
        .strip_suffix(".service")?;
    Some(format!("{}.service", name.split_inclusive('@').next()?))
}

impl LastUses {
    /// Forgets the paths that are no longer enrolled, if the real policy is at hand.
    pub(super) fn load(file: PathBuf, policy: Option<&Policy>) -> Self {
        let saved = fs::read(&file)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        let is_unsaved = saved.is_none();
        let mut stored = saved.unwrap_or_else(|| Stored {
            since: day_of(Timestamp::now()),
            paths: BTreeMap::new(),
            contents: BTreeMap::new(),
            services: BTreeMap::new(),
            images: BTreeMap::new(),
        });
        if let Some(policy) = policy.filter(|_| !stored.images.is_empty()) {
            let enrolled: HashSet<_> = policy
                .image_origins()
                .iter()
                .filter_map(|it| it.image_id())
                .collect();
            stored.images.retain(|id, _| enrolled.contains(id));
        }
        let is_enrolled =
            |path: &RawPath| policy.is_none_or(|policy| policy.records_at(path).next().is_some());
        stored
            .services
            .values_mut()
            .for_each(|programs| programs.retain(is_enrolled));
        stored.services.retain(|_, programs| !programs.is_empty());
        let paths = std::mem::take(&mut stored.paths)
            .into_iter()
            .flat_map(|(day, paths)| paths.into_iter().map(move |path| (path, day)))
            .filter(|(path, _)| is_enrolled(path))
            .collect();
        let started = Instant::now();
        let known = Known {
            stored,
            paths,
            is_unsaved,
            saved: started,
            surveyed: None,
        };
        Self {
            file,
            started,
            known: known.into(),
        }
    }

    /// `cgroup` is given for a program.
    pub(super) fn note(
        &self,
        policy: &Policy,
        path: RawPath,
        sha256: Option<Digest>,
        cgroup: Option<&str>,
        time: Timestamp,
    ) {
        let (day, known) = (day_of(time), &mut *lock(&self.known));
        let Stored {
            contents, services, ..
        } = &mut known.stored;
        if policy.records_at(&path).next().is_none() {
            if let Some(sha256) =
                sha256.filter(|it| contents.len() < MAX_CONTENTS || contents.contains_key(it))
            {
                known.is_unsaved |= contents.insert(sha256, day) != Some(day);
            }
            return;
        }
        if let Some(service) = cgroup.and_then(service_of)
            && (services.len() < MAX_SERVICES || services.contains_key(&service))
        {
            let programs = services.entry(service).or_default();
            known.is_unsaved |= programs.len() < MAX_PROGRAMS && programs.insert(path.clone());
        }
        known.is_unsaved |= known.paths.insert(path, day) != Some(day);
    }

    pub(super) fn note_image(&self, id: Digest) {
        let mut known = lock(&self.known);
        known.stored.images.insert(id, Timestamp::now());
        known.is_unsaved = true;
    }

    /// Notes what is loaded now. A process or a module passes the hooks only as it starts.
    pub(super) fn survey(&self, enforcer: &Handle) {
        let (now, filesystems) = (Timestamp::now(), enforcer.state().filesystems.clone());
        lock(&self.known).surveyed = Some(day_of(now));
        let files = running_files(&filesystems);
        let loaded = fs::read_to_string("/proc/modules").unwrap_or_default();
        let loaded: HashSet<_> = loaded
            .lines()
            .filter_map(|line| line.split(' ').next())
            .collect();
        let release = rustix::system::uname()
            .release()
            .to_string_lossy()
            .into_owned();
        let policy = enforcer.policy();
        for (path, cgroup) in files {
            self.note(&policy, path, None, cgroup.as_deref(), now);
        }
        for directory in ["/usr/lib/modules", "/lib/modules"] {
            let directory = RawPath::from(format!("{directory}/{release}").as_bytes());
            for path in policy.records_under(&directory).map(|record| &record.path) {
                let name = path
                    .as_path()
                    .file_prefix()
                    .unwrap_or_default()
                    .to_string_lossy();
                if module::is_module(path.as_path()) && loaded.contains(&*name.replace('-', "_")) {
                    self.note(&policy, path.clone(), None, None, now);
                }
            }
        }
    }

    /// Surveys once a day, and saves now and then.
    pub(super) fn keep_up(&self, enforcer: &Handle) {
        let Known {
            surveyed, saved, ..
        } = *lock(&self.known);
        if self.started.elapsed() > FIRST_SURVEY && surveyed != Some(day_of(Timestamp::now())) {
            self.survey(enforcer);
        }
        if saved.elapsed() > SAVE_INTERVAL {
            self.save();
        }
    }

    pub(super) fn save(&self) {
        let mut known = lock(&self.known);
        if !std::mem::take(&mut known.is_unsaved) {
            return;
        }
        known.saved = Instant::now();
        let mut stored = known.stored.clone();
        for (path, day) in &known.paths {
            stored.paths.entry(*day).or_default().push(path.clone());
        }
        // A slow disk must not hold up the reports.
        drop(known);
        if let Err(error) =
            files::replace(&self.file, |file| Ok(serde_json::to_writer(file, &stored)?))
        {
            warn!("cannot write {}: {error}", self.file.display());
            lock(&self.known).is_unsaved = true;
        }
    }

    pub(super) fn all(&self) -> Vec<LastUse> {
        let known = lock(&self.known);
        let paths = known
            .paths
            .iter()
            .map(|(path, day)| LastUse::Path(path.clone(), *day));
        let contents = known
            .stored
            .contents
            .iter()
            .map(|(sha256, day)| LastUse::Content(*sha256, *day));
        [LastUse::KnownSince(known.stored.since)]
            .into_iter()
            .chain(paths)
            .chain(contents)
            .chain(
                known
                    .stored
                    .images
                    .iter()
                    .map(|(id, time)| LastUse::Image(*id, *time)),
            )
            .collect()
    }

    pub(super) fn programs_of(&self, unit: &str) -> BTreeSet<RawPath> {
        let known = lock(&self.known);
        let programs = service_of(unit).and_then(|service| known.stored.services.get(&service));
        programs.cloned().unwrap_or_default()
    }
}

/// The host's files that are mapped or interpreted, each program with its cgroup.
fn running_files(filesystems: &Filesystems) -> BTreeSet<(RawPath, Option<String>)> {
    let is_the_hosts = |mapping: &processes::Mapping| {
        let place = filesystems.mounts.place_of(mapping.path.as_path());
        place.is_some_and(|place| place.device == mapping.device)
    };
    let mapped = processes::mappings()
        .into_iter()
        .filter(is_the_hosts)
        .map(|mapping| {
            let is_program = processes::program(mapping.pid) == mapping.path;
            (mapping.path, is_program.then_some(mapping.pid))
        });
    let scripts = processes::scripts()
        .into_iter()
        .map(|(pid, path)| (path.into(), Some(pid)));
    mapped
        .chain(scripts)
        .map(|(path, pid)| (path, pid.and_then(|pid| processes::cgroup(pid).ok())))
        .collect()
}

#[cfg(test)]
mod tests {
    use binauth_policy::testing::policy;

    use super::*;

    #[test]
    fn a_cgroup_names_the_systems_service_only() {
        for (cgroup, service) in [
            ("/system.slice/web.service/worker", Some("web.service")),
            (
                "/system.slice/system-a.slice/a@1.service",
                Some("a@.service"),
            ),
            ("/system.slice/_io.service", Some("io.service")),
            (
                "/user.slice/user-7.slice/user@7.service/app.slice/web.service",
                Some("user@.service"),
            ),
            ("/user.slice/user-7.slice/session-1.scope/web.service", None),
            ("/", None),
        ] {
            assert_eq!(service_of(cgroup).as_deref(), service, "{cgroup}");
        }
    }

    #[test]
    fn uses_outlast_a_restart_for_as_long_as_their_paths_are_enrolled() {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("last-used");
        let both = policy(&[("/a", "A"), ("/b", "B")]);
        let uses = LastUses::load(file.clone(), Some(&both));
        for (path, time) in [
            ("/a", "2030-01-01T23:59Z"),
            ("/a", "2030-01-02T00:00Z"),
            ("/b", "2030-01-03T00:00Z"),
            ("/c", "2030-01-04T00:00Z"),
        ] {
            let cgroup = Some("/system.slice/web.service");
            uses.note(
                &both,
                path.as_bytes().into(),
                Some(Digest::of(b"C")),
                cgroup,
                time.parse().unwrap(),
            );
        }
        uses.save();
        assert_eq!(
            LastUses::load(file.clone(), None)
                .programs_of("web.service")
                .len(),
            2
        );
        let uses = LastUses::load(file, Some(&policy(&[("/a", "upgraded")])));
        let [
            LastUse::KnownSince(_),
            LastUse::Path(path, day),
            LastUse::Content(_, other_day),
        ] = &uses.all()[..]
        else {
            panic!("{:?}", uses.all())
        };
        assert_eq!(
            format!("{path} {day} {other_day}"),
            "/a 2030-01-02 2030-01-04"
        );
        assert_eq!(uses.programs_of("web.service"), [path.clone()].into());
    }
}
