//! Debian's archive, through an apt state in the cache. The machine's own sources play no part, so
//! any Debian machine can fetch for any release and architecture.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use anyhow::Result;

use crate::{
    arch::Arch,
    cache,
    platform::{Release, System},
    process::Run,
};

const MIRROR: &str =
    "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian";

#[derive(Hash)]
pub struct Archive {
    /// As in sources.list.
    pub sources: String,
    arch: Arch,
}

/// The sole use of an archive's state, whose lists are fresh.
pub struct Apt {
    config: PathBuf,
    _lock: File,
}

impl Archive {
    pub fn of(system: System) -> Self {
        let suite = system.release.suite();
        let mut sources = format!(
            "{MIRROR} {suite} main\n{MIRROR} {suite}-updates main\n\
            {MIRROR}-security {suite}-security main\n"
        );
        if system.release == Release::Trixie {
            // For its kernels. apt prefers the release's own version of everything else.
            sources += &Self::backports(system).sources;
        }
        let arch = system.arch;
        Self { sources, arch }
    }

    pub(crate) fn backports(System { release, arch }: System) -> Self {
        let sources = format!("{MIRROR} {}-backports main\n", release.suite());
        Self { sources, arch }
    }

    /// A directory that holds the .deb files of `packages`.
    pub fn download(&self, packages: &[String]) -> Result<PathBuf> {
        cache::entry("debs", (self, packages), |directory| {
            (self.open()?.command("apt-get"))
                .args(["download", "--quiet"])
                .args(packages)
                .current_dir(directory)
                .run()
        })
    }

    pub fn open(&self) -> Result<Apt> {
        static UPDATED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        let state = cache::directory()?.join(format!("apt-{}", cache::key(self)));
        let apt = Apt {
            config: state.join("apt.conf"),
            _lock: cache::lock(&state)?,
        };
        if !UPDATED.lock().unwrap().contains(&state) {
            fs::create_dir_all(state.join("lists/partial"))?;
            fs::create_dir_all(state.join("empty"))?;
            fs::write(state.join("sources.list"), &self.sources)?;
            fs::write(&apt.config, self.config(&state))?;
            (apt.command("apt-get"))
                .args(["update", "--quiet", "--error-on=any"])
                .run()?;
            UPDATED.lock().unwrap().insert(state);
        }
        Ok(apt)
    }

    /// The machine's other settings still apply, such as its proxy.
    fn config(&self, state: &Path) -> String {
        let (arch, state) = (self.arch, state.display());
        format!(
            r#"APT::Architecture "{arch}";
            APT::Architectures {{ "{arch}"; }};
            APT::Sandbox::User "root";
            Acquire::Languages "none";
            Dir::Cache "{state}";
            Dir::State "{state}";
            Dir::State::status "/dev/null";
            Dir::Etc::SourceList "{state}/sources.list";
            Dir::Etc::SourceParts "{state}/empty";
            Dir::Etc::Preferences "/dev/null";
            Dir::Etc::PreferencesParts "{state}/empty";
            "#
        )
    }
}

impl Apt {
    /// A command in which apt's programs see this archive alone.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("APT_CONFIG", &self.config);
        command
    }
}

/// Unpacks every .deb in `debs` into `root`, but for the paths that match `excluded`.
pub(crate) fn unpack(debs: &Path, root: &Path, excluded: &[&str]) -> Result<()> {
    let script = r#"for deb in "$DEBS"/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar --extract --keep-directory-symlink "$@"
    done"#;
    Command::new("bash")
        .args(["-ec", "-o", "pipefail", script, "unpack"])
        .args(excluded.iter().map(|path| format!("--exclude={path}")))
        .env("DEBS", debs)
        .current_dir(root)
        .run()
}
