//! dpkg's database of installed packages.

mod diversions;
#[cfg(test)]
mod tests;
mod text;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::Context;
use binauth_host::{os_release::distribution, path_resolver::PathResolver};
use binauth_policy::software::{Manager, package::Package};
use hex::FromHex;

pub use self::diversions::Diversions;
use self::text::{as_path, lines, read_optional};
use crate::database::{Listed, Phase, Sum, output_of};

pub(super) const PROGRAM: &str = "/usr/bin/dpkg-query";
pub const DIRECTORY: &str = "/var/lib/dpkg";
pub const MAINTAINER_SCRIPTS: [&str; 5] = ["preinst", "postinst", "prerm", "postrm", "config"];

/// Fields end in a unit separator and packages in a record separator, as `Conffiles` has lines.
const QUERY: &str = "${Package}\x1f${Version}\x1f${Architecture}\x1f${source:Package}\x1f\
    ${source:Version}\x1f${Built-Using}\x1f${Multi-Arch}\x1f${db:Status-Status}\x1f${Conffiles}\x1e";

pub(super) struct Database {
    directory: PathBuf,
    entries: Vec<Entry>,
}

struct Entry {
    package: Package,
    phase: Phase,
    /// What its files in `info/` are named after.
    stem: String,
    conffiles: Vec<u8>,
}

impl Database {
    /// The packages called `name`, or all.
    pub(super) fn of_host(name: Option<&str>) -> anyhow::Result<Self> {
        Self::open(DIRECTORY.as_ref(), name)
    }

    /// Asks dpkg, since after an interruption `status` alone is out of date.
    pub(super) fn open(directory: &Path, name: Option<&str>) -> anyhow::Result<Self> {
        let mut query = Command::new(PROGRAM);
        query.arg("--admindir").arg(directory);
        query
            .args(["--show", "--showformat", QUERY, "--"])
            .args(name);
        let answer = output_of(&mut query).context("cannot read dpkg's database")?;
        let entries = answer.split(|&byte| byte == 0x1e);
        Ok(Self {
            directory: directory.to_owned(),
            entries: entries.filter_map(Entry::parse).collect(),
        })
    }

    pub(super) fn packages(self) -> Vec<(Package, Phase)> {
        self.entries
            .into_iter()
            .map(|entry| (entry.package, entry.phase))
            .collect()
    }

    /// Every path that a package owns, where it is on disk, and the maintainer scripts.
    pub(super) fn files(&self) -> anyhow::Result<Vec<Listed>> {
        let diversions = Diversions::read(&self.directory)?;
        let mut resolver = PathResolver::default();
        let mut files = Vec::new();
        let mut seen_without_sum = HashSet::new();
        for entry in &self.entries {
            let origin = Arc::new(entry.package.origin(distribution()));
            let info = |suffix| self.directory.join(format!("info/{}.{suffix}", entry.stem));
            let md5sums = read_optional(&info("md5sums"))?;
            let sums: HashMap<_, _> = lines(&md5sums)
                .filter_map(md5sums_line)
                .chain(lines(&entry.conffiles).filter_map(conffiles_line))
                .collect();
            let mut list = |path: &Path, sum| {
                let (path, origin) = (resolver.locate(path), origin.clone());
                files.push(Listed { path, sum, origin });
            };
            for name in lines(&read_optional(&info("list"))?) {
                let sum = name.get(1..).and_then(|relative| sums.get(relative));
                if sum.is_some() || seen_without_sum.insert(name.to_vec()) {
                    let path = diversions.place(as_path(name), &entry.package.name);
                    list(path, sum.map_or(Sum::Absent, |&md5| Sum::Md5(md5)));
                }
            }
            for script in MAINTAINER_SCRIPTS {
                list(&info(script), Sum::NotNeeded);
            }
        }
        Ok(files)
    }
}

impl Entry {
    fn parse(record: &[u8]) -> Option<Self> {
        let mut fields = record.split(|&byte| byte == 0x1f);
        let mut text = || Some(String::from_utf8_lossy(fields.next()?).into_owned());
        let package = Package {
            manager: Manager::Dpkg,
            name: text()?,
            version: text()?,
            architecture: text()?,
            source_name: text()?,
            source_version: text()?,
            built_using: text()?,
        };
        Some(Self {
            stem: info_stem(&package, &text()?),
            phase: match &*text()? {
                "not-installed" => return None,
                "installed" | "triggers-pending" | "triggers-awaited" => Phase::Installed,
                "config-files" => Phase::Removed,
                _ => Phase::Unsettled,
            },
            conffiles: fields.next()?.to_vec(),
            package,
        })
    }
}

pub(super) fn info_stem(package: &Package, multi_arch: &str) -> String {
    match multi_arch {
        "same" => format!("{}:{}", package.name, package.architecture),
        _ => package.name.clone(),
    }
}

/// `MD5  usr/bin/ls`
fn md5sums_line(line: &[u8]) -> Option<(&[u8], [u8; 16])> {
    let name = line.get(34..)?;
    let name = name
        .strip_prefix(b"./")
        .or(name.strip_prefix(b"/"))
        .unwrap_or(name);
    Some((name, FromHex::from_hex(&line[..32]).ok()?))
}

/// ` /etc/init.d/ssh MD5 [obsolete] [remove-on-upgrade]`
fn conffiles_line(line: &[u8]) -> Option<(&[u8], [u8; 16])> {
    let line = line.strip_suffix(b" remove-on-upgrade").unwrap_or(line);
    let line = line.strip_suffix(b" obsolete").unwrap_or(line);
    let (name, md5) = line.split_at(line.len().checked_sub(33)?);
    Some((
        name.strip_prefix(b" /")?,
        FromHex::from_hex(&md5[1..]).ok()?,
    ))
}
