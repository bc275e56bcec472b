//! Which files of a directory are lists, and in what order they are read.

use std::{
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use binauth_policy::software::compare_file_names;
use walkdir::WalkDir;

use super::Format;

/// What fapolicyd would take a file for, going by where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Any,
    Rules,
    Trust,
}

/// A file to read, or the reason for not reading it.
pub(super) type Found = (PathBuf, Result<Role, &'static str>);

const NOT_REGULAR: &str = "it is neither a file nor a link to one";

pub(super) fn lists(directory: &Path, format: Format) -> io::Result<Vec<Found>> {
    if format != Format::Fapolicyd {
        return all_below(directory, Role::Any);
    }
    let real = directory.canonicalize()?;
    let is_named = |name| directory.ends_with(name) || real.ends_with(name);
    if is_named("trust.d") {
        all_below(directory, Role::Trust)
    } else if ["rules.d", "trust.d"]
        .iter()
        .any(|name| directory.join(name).is_dir())
    {
        fapolicyd_configuration(directory)
    } else if is_named("rules.d") || children(directory)?.iter().any(|path| is_rules(path)) {
        fapolicyd_rules(directory)
    } else {
        all_below(directory, Role::Any)
    }
}

fn all_below(directory: &Path, role: Role) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for entry in WalkDir::new(directory).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let role = if entry.file_type().is_dir() {
            continue;
        } else if entry.path_is_symlink() && role == Role::Trust {
            Err("fapolicyd follows no link in trust.d")
        } else if entry.path().is_file() {
            Ok(role)
        } else {
            Err(NOT_REGULAR)
        };
        found.push((entry.into_path(), role));
    }
    Ok(found)
}

/// `/etc/fapolicyd`, without the settings and what `fagenrules` made.
fn fapolicyd_configuration(directory: &Path) -> io::Result<Vec<Found>> {
    let existing = |name| Some(directory.join(name)).filter(|path| path.exists());
    let mut found = Vec::new();
    found.extend(existing("fapolicyd.trust").map(|file| (file, Ok(Role::Trust))));
    if let Some(trust) = existing("trust.d") {
        found.extend(all_below(&trust, Role::Trust)?);
    }
    let mut rules = existing("rules.d")
        .as_deref()
        .map_or(Ok(Vec::new()), fapolicyd_rules)?;
    if let Some(old) = existing("fapolicyd.rules") {
        for (_, role) in &mut rules {
            *role = Err("fapolicyd reads fapolicyd.rules instead");
        }
        rules.push((old, Ok(Role::Rules)));
    }
    if rules.is_empty() {
        rules.extend(existing("compiled.rules").map(|file| (file, Ok(Role::Rules))));
    }
    found.extend(rules);
    Ok(found)
}

/// As `fagenrules` joins them.
fn fapolicyd_rules(directory: &Path) -> io::Result<Vec<Found>> {
    let mut paths = children(directory)?;
    paths.sort_by(|a, b| compare_file_names(name(a), name(b)));
    let found = paths.into_iter().map(|path| {
        let role = if !is_rules(&path) {
            Err("fagenrules takes only the files that are named *.rules, at the top of rules.d")
        } else if name(&path).iter().any(u8::is_ascii_whitespace) {
            Err("fagenrules cannot read a file with a blank in its name")
        } else if path.is_file() {
            Ok(Role::Rules)
        } else {
            Err(NOT_REGULAR)
        };
        (path, role)
    });
    Ok(found.collect())
}

fn children(directory: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(directory)?
        .map(|entry| Ok(entry?.path()))
        .collect()
}

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

fn is_rules(path: &Path) -> bool {
    name(path).ends_with(b".rules") && !name(path).starts_with(b".")
}
