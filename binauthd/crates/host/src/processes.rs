//! Which processes run which files.

use std::{collections::HashSet, ffi::OsStr, fs, io, os::unix::ffi::OsStrExt, path::PathBuf};

use binauth_common::event::UNSET;
use binauth_policy::{Device, RawPath, text::shell_word};

/// A file that a process has mapped as code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub pid: i32,
    pub device: Device,
    pub inode: u64,
    /// As the process sees it, or saw it before the file was deleted.
    pub path: RawPath,
    pub deleted: bool,
    /// Opens the mapped file itself, even if it was deleted. Needs root.
    pub link: PathBuf,
}

pub fn pids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Every file mapped as code by a process that we may inspect, once per process.
pub fn mappings() -> Vec<Mapping> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for pid in pids() {
        let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        let mappings = maps
            .split(|&byte| byte == b'\n')
            .filter_map(|line| parse(pid, line));
        found.extend(mappings.filter(|mapping| seen.insert((pid, mapping.device, mapping.inode))));
    }
    for mapping in &mut found {
        // `maps` writes a newline as `\012`, which a name may also hold literally.
        if mapping.path.as_bytes().contains(&b'\\')
            && let Ok(exact) = fs::read_link(&mapping.link)
        {
            (mapping.path, mapping.deleted) = split_deleted(exact.as_os_str().as_bytes());
        }
    }
    found
}

fn parse(pid: i32, line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    text().filter(|permissions| permissions.contains('x'))?;
    let (major, minor) = text().and_then(|_offset| text())?.split_once(':')?;
    let inode = text()?.parse().ok().filter(|&inode| inode != 0)?;
    let (path, deleted) = split_deleted(fields.next()?.trim_ascii_start());
    Some(Mapping {
        pid,
        device: Device::new(hex(major)? as u32, hex(minor)? as u32),
        inode,
        path,
        deleted,
        link: format!("/proc/{pid}/map_files/{:x}-{:x}", hex(start)?, hex(end)?).into(),
    })
}

fn split_deleted(name: &[u8]) -> (RawPath, bool) {
    let path = name.strip_suffix(b" (deleted)");
    (path.unwrap_or(name).into(), path.is_some())
}

/// The program that a process runs, or an empty path if it has ended.
pub fn program(pid: i32) -> RawPath {
    fs::read_link(format!("/proc/{pid}/exe"))
        .unwrap_or_default()
        .into()
}

/// The process's path in the unified cgroup tree.
pub fn cgroup(pid: i32) -> io::Result<String> {
    let lines = fs::read_to_string(format!("/proc/{pid}/cgroup"))?;
    let path = lines.lines().find_map(|line| line.strip_prefix("0::"));
    path.map(String::from)
        .ok_or_else(|| io::Error::other("the process is in no cgroup of version 2"))
}

/// The process's real user, and its real and supplementary groups.
pub fn identity(pid: i32) -> io::Result<(u32, Vec<u32>)> {
    let status = fs::read(format!("/proc/{pid}/status"))?;
    let status = String::from_utf8_lossy(&status);
    let numbers = |key| {
        let line = status.lines().find_map(|line| line.strip_prefix(key));
        line.unwrap_or_default()
            .split_whitespace()
            .filter_map(|number| number.parse::<u32>().ok())
    };
    let uid = numbers("Uid:").next().ok_or(io::ErrorKind::InvalidData)?;
    Ok((
        uid,
        numbers("Gid:").take(1).chain(numbers("Groups:")).collect(),
    ))
}

/// Who logged in to start the process, and in which session. sudo changes neither.
pub fn login(pid: i32) -> (Option<u32>, Option<u32>) {
    let read = |name| {
        let text = fs::read_to_string(format!("/proc/{pid}/{name}")).ok()?;
        text.parse().ok().filter(|&number| number != UNSET)
    };
    (read("loginuid"), read("sessionid"))
}

/// As it could be typed into a shell, and empty if the process has ended.
pub fn command_line(pid: i32) -> String {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let words = line
        .strip_suffix(b"\0")
        .into_iter()
        .flat_map(|line| line.split(|&byte| byte == 0));
    words.map(shell_word).collect::<Vec<_>>().join(" ")
}

/// The nearest ancestor that is no shell, which is the program that ran a hook.
pub fn invoker(pid: i32) -> Option<i32> {
    let parent = |pid: &i32| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let is_shell = |pid| {
        ["sh", "dash", "bash"]
            .iter()
            .any(|name| program(pid).as_path().ends_with(name))
    };
    std::iter::successors(parent(&pid), parent).find(|&pid| !is_shell(pid))
}

/// The processes that were started through a `#!` line, with their scripts.
pub fn scripts() -> Vec<(i32, PathBuf)> {
    let script_of = |pid: i32| {
        let read = |name: &str| fs::read(format!("/proc/{pid}/{name}")).ok();
        let (name, arguments) = (read("comm")?, read("cmdline")?);
        // The script is the first or second argument, and gives the process its name. The name
        // tells it from an editor that has the same file open.
        let candidates = arguments.split(|&byte| byte == 0).skip(1).take(2);
        let script = candidates
            .map(|word| PathBuf::from(OsStr::from_bytes(word)))
            .find(|path| {
                let file = path.file_name().unwrap_or_default().as_bytes();
                name.strip_suffix(b"\n") == Some(&file[..file.len().min(15)])
            })?;
        Some((
            pid,
            fs::canonicalize(PathBuf::from(format!("/proc/{pid}/cwd")).join(script)).ok()?,
        ))
    };
    pids().filter_map(script_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_code_mappings_only() {
        let code = parse(
            7,
            b"00400000-00401000 r-xp 00001000 fe:01 42      /opt/my app (deleted)",
        )
        .unwrap();
        assert_eq!(
            (code.device, code.inode, code.deleted),
            (Device::new(254, 1), 42, true)
        );
        assert_eq!(code.path.as_bytes(), b"/opt/my app");
        assert_eq!(code.link, PathBuf::from("/proc/7/map_files/400000-401000"));
        assert_eq!(
            parse(7, b"1000-2000 r--p 00000000 fe:01 42 /opt/data"),
            None
        );
        assert_eq!(parse(7, b"1000-2000 r-xp 00000000 00:00 0 [vdso]"), None);
    }

    #[test]
    fn finds_this_process() {
        let (pid, exe) = (std::process::id() as i32, std::env::current_exe().unwrap());
        assert!(
            mappings()
                .iter()
                .any(|mapping| mapping.pid == pid && mapping.path.as_path() == exe)
        );
    }
}
