//! Package files, streamed: what code they will install. Nothing is unpacked.

mod content;
mod deb;
mod rpm;
mod rpm_files;
mod rpm_header;
pub(super) mod stream;
#[cfg(test)]
mod tests;
mod wire;

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, bail};
use binauth_host::{
    child::{self, Child, Parent},
    confine,
};
use binauth_policy::RawPath;

pub use self::content::{Archive, Payload, Scripts};
use self::{stream::Observer, wire::SentArchive};

/// Well above what the limit on a package's names allows.
const MAX_ANSWER_LEN: u64 = 1 << 30;

fn unreadable(path: &Path) -> String {
    format!("cannot read the package {}", RawPath::from(path))
}

/// Whether `enroll` takes this for a package, rather than a file to enrol as it is.
pub fn is_package(path: &Path) -> bool {
    let suffix = path.extension().unwrap_or_default().to_ascii_lowercase();
    ["deb", "ddeb", "rpm"].iter().any(|known| suffix == *known) && path.is_file()
}

impl Archive {
    /// Reads a package that apt is about to install, and so to run as root.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::open_observed(path, &mut |_| ())
    }

    /// `observe` sees what a .deb's data member decompresses to, if it is compressed.
    pub(crate) fn open_observed(path: &Path, observe: Observer<'_>) -> anyhow::Result<Self> {
        let mut attempt = || {
            Self::read(
                BufReader::with_capacity(1 << 16, File::open(path)?),
                Payload::default(),
                observe,
            )
        };
        attempt().with_context(|| unreadable(path))
    }

    /// Has an unprivileged child read any other package. With `expand_modules` that decompresses
    /// kernel modules too, for a host that will not do so once they are on disk.
    pub fn open_unverified(path: &Path, expand_modules: bool) -> anyhow::Result<Self> {
        let attempt = || {
            let mut command = Parent::Cli.command("package");
            command.args(expand_modules.then_some("--expand-modules"));
            let (archive, _) =
                Child::spawn(command, File::open(path)?, None)?
                    .receive::<Result<SentArchive, String>>(MAX_ANSWER_LEN)?;
            archive.map(Self::from).map_err(anyhow::Error::msg)
        };
        attempt().with_context(|| unreadable(path))
    }

    /// The child's part: reads the package on standard input.
    pub fn serve(expand_modules: bool) -> io::Result<()> {
        confine::to_open_files()?;
        let payload = Payload {
            expanded: expand_modules.then(HashMap::new),
            ..Payload::default()
        };
        let archive = Self::read(
            BufReader::with_capacity(1 << 16, io::stdin().lock()),
            payload,
            &mut |_| (),
        );
        child::send(
            &archive.map(SentArchive::from).map_err(child::describe),
            &[],
        )
    }

    fn read(
        mut file: impl BufRead,
        payload: Payload,
        observe: Observer<'_>,
    ) -> anyhow::Result<Self> {
        let archive = match file.fill_buf()? {
            start if start.starts_with(deb::MAGIC) => deb::read(file, payload, observe),
            start if start.starts_with(rpm::MAGIC) => rpm::read(file, payload),
            _ => bail!("it is neither a .deb nor an .rpm"),
        };
        archive.map_err(|error| match error.downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::UnexpectedEof) => anyhow::anyhow!("it is truncated"),
            _ => error,
        })
    }
}
