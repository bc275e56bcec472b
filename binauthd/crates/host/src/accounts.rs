//! Users and groups by name. A static program cannot load NSS modules, so this asks `getent` and
//! `id`.

use std::{
    collections::BTreeMap,
    process::{Command, Stdio},
    sync::Mutex,
};

use anyhow::{Context, bail};
use binauth_policy::text::quoted;

use crate::sync::lock;

pub fn user(name: &str) -> anyhow::Result<u32> {
    number("passwd", name).with_context(|| format!("cannot find the user {}", quoted(name)))
}

pub fn group(name: &str) -> anyhow::Result<u32> {
    number("group", name).with_context(|| format!("cannot find the group {}", quoted(name)))
}

/// The user's name, or the number where it has none.
pub fn name_of(uid: u32) -> String {
    static KNOWN: Mutex<BTreeMap<u32, String>> = Mutex::new(BTreeMap::new());
    let look_up = || {
        let entry = ask("getent", &["passwd", &uid.to_string()]).unwrap_or_default();
        entry
            .split_once(':')
            .map_or(uid.to_string(), |(name, _)| name.into())
    };
    lock(&KNOWN).entry(uid).or_insert_with(look_up).clone()
}

/// The groups that the user has after logging in; none for a number with no account.
pub fn groups_of(uid: u32) -> Vec<u32> {
    let listed = ask("id", &["--groups", "--", &uid.to_string()]).unwrap_or_default();
    listed
        .split_whitespace()
        .filter_map(|gid| gid.parse().ok())
        .collect()
}

fn number(database: &str, name: &str) -> anyhow::Result<u32> {
    if let Ok(number) = name.parse() {
        return Ok(number);
    }
    match ask("getent", &["--", database, name])?.split(':').nth(2) {
        Some(number) => Ok(number.parse()?),
        None => bail!("there is no such name"),
    }
}

fn ask(program: &str, arguments: &[&str]) -> anyhow::Result<String> {
    let output = Command::new(program)
        .args(arguments)
        .stderr(Stdio::null())
        .output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
