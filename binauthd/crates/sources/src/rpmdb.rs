//! rpm's database of installed packages, read through `rpm`.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, process::Command, sync::Arc};

use anyhow::Context;
use binauth_host::{os_release::distribution, path_resolver::PathResolver};
use binauth_policy::software::{Manager, package::Package};
use hex::FromHex;

use crate::database::{Listed, Phase, Sum, output_of};

pub const PROGRAM: &str = "/usr/bin/rpm";

/// Fields end in a unit separator, files in a group separator and packages in a record separator.
const PACKAGE: &str =
    "%{NAME}\x1f%{EPOCHNUM}\x1f%{VERSION}-%{RELEASE}\x1f%{ARCH}\x1f%{SOURCERPM}\x1d";
const FILES: &str = "[%{FILESTATES}\x1f%{FILEDIGESTS}\x1f%{FILENAMES}\x1d]";

pub fn packages() -> anyhow::Result<Vec<(Package, Phase)>> {
    let answer = query("", None)?;
    let packages = answer.split(|&byte| byte == 0x1e).filter_map(parse_package);
    Ok(packages
        .map(|package| (package, Phase::Installed))
        .collect())
}

/// The files of the packages called `name`, or of all.
pub(crate) fn files(name: Option<&str>) -> anyhow::Result<Vec<Listed>> {
    let mut resolver = PathResolver::default();
    let mut files = Vec::new();
    for record in query(FILES, name)?.split(|&byte| byte == 0x1e) {
        let Some(package) = parse_package(record) else {
            continue;
        };
        let origin = Arc::new(package.origin(distribution()));
        for file in record.split(|&byte| byte == 0x1d).skip(1) {
            // Other states are for files that were left out or belong to another package now.
            // Links, directories and files that scriptlets make have no digest.
            if let [b"0", digest @ [_, ..], path] =
                file.splitn(3, |&byte| byte == 0x1f).collect::<Vec<_>>()[..]
            {
                let sum = FromHex::from_hex(digest)
                    .map(Sum::Sha256)
                    .or_else(|_| FromHex::from_hex(digest).map(Sum::Md5));
                files.push(Listed {
                    path: resolver.locate(OsStr::from_bytes(path).as_ref()),
                    sum: sum.unwrap_or(Sum::Absent),
                    origin: origin.clone(),
                });
            }
        }
    }
    Ok(files)
}

fn query(files: &str, name: Option<&str>) -> anyhow::Result<Vec<u8>> {
    let mut rpm = Command::new(PROGRAM);
    rpm.args(["--query", "--nodigest", "--nosignature", "--queryformat"]);
    rpm.arg(format!("{PACKAGE}{files}\x1e"));
    match name {
        Some(name) => rpm.args(["--", name]),
        None => rpm.arg("--all"),
    };
    output_of(&mut rpm).context("cannot read rpm's database")
}

fn parse_package(record: &[u8]) -> Option<Package> {
    let text = String::from_utf8_lossy(record.split(|&byte| byte == 0x1d).next()?);
    match text.split('\x1f').collect::<Vec<_>>()[..] {
        [name, epoch, version, architecture, source] => Some(package(
            name,
            epoch.parse().ok()?,
            version,
            architecture,
            source,
        )),
        _ => None,
    }
}

/// `source_rpm` is a file name: `NAME-VERSION-RELEASE.src.rpm`.
pub(crate) fn package(
    name: &str,
    epoch: u32,
    version: &str,
    architecture: &str,
    source_rpm: &str,
) -> Package {
    let with_epoch = |version: &str| match epoch {
        0 => version.to_owned(),
        _ => format!("{epoch}:{version}"),
    };
    let source = source_rpm.strip_suffix(".src.rpm").and_then(|stem| {
        let (dash, _) = stem.rmatch_indices('-').nth(1)?;
        Some((&stem[..dash], &stem[dash + 1..]))
    });
    let (source_name, source_version) = source.unwrap_or((name, version));
    Package {
        manager: Manager::Rpm,
        name: name.into(),
        version: with_epoch(version),
        architecture: architecture.into(),
        source_name: source_name.into(),
        // A subpackage may have an epoch of its own, and rpm does not keep that of the source.
        source_version: if source_name == name {
            with_epoch(source_version)
        } else {
            source_version.into()
        },
        built_using: String::new(),
    }
}
