//! What apt tells a `DPkg::Pre-Install-Pkgs` hook, and which packages a signed Release lists.

use std::{
    collections::{HashMap, HashSet},
    env,
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, bail, ensure};
use binauth_policy::{Digest, text::Escaped};
use percent_encoding::percent_decode;

use crate::dpkg;

#[derive(Debug, Default)]
pub struct Plan {
    pub archives: Vec<PathBuf>,
    pub removals: Vec<String>,
    /// apt's configuration, by lower-case name.
    settings: HashMap<String, PathBuf>,
}

impl Plan {
    /// Reads version 3 of the protocol: settings, an empty line, then one action a line.
    pub fn read(input: impl BufRead) -> anyhow::Result<Self> {
        let lines: Vec<_> = input.split(b'\n').collect::<io::Result<_>>()?;
        let mut lines = lines.iter().map(Vec::as_slice);
        ensure!(
            lines.next() == Some(b"VERSION 3"),
            "apt did not use version 3 of its hook protocol"
        );
        let mut plan = Self::default();
        for line in lines.by_ref().take_while(|line| !line.is_empty()) {
            if let Some((name, value)) = String::from_utf8_lossy(line).split_once('=') {
                let value: Vec<_> = percent_decode(value.as_bytes()).collect();
                plan.settings
                    .insert(name.to_ascii_lowercase(), OsStr::from_bytes(&value).into());
            }
        }
        for line in lines {
            match line.splitn(9, |&byte| byte == b' ').collect::<Vec<_>>()[..] {
                [.., b"**CONFIGURE**"] => {}
                [name, .., b"**REMOVE**"] => {
                    plan.removals.push(String::from_utf8_lossy(name).into())
                }
                [.., path @ [b'/', ..]] => plan.archives.push(OsStr::from_bytes(path).into()),
                _ => bail!("apt announced an unknown action: {}", Escaped(line)),
            }
        }
        Ok(plan)
    }

    /// False when apt is filling a chroot or an image.
    pub fn is_for_this_host(&self) -> bool {
        let is_host = |path: PathBuf, host: &str| {
            path.canonicalize().ok() == Path::new(host).canonicalize().ok()
        };
        is_host(self.path(&["dpkg::chroot-directory"]), "/")
            && is_host(
                self.path(&["dir", "dir::state", "dir::state::status"]),
                &format!("{}/status", dpkg::DIRECTORY),
            )
    }

    /// False if the administrator has given dpkg a path of their own.
    pub fn dpkg_finds(&self, directory: &str) -> bool {
        let path = self.settings.get("dpkg::path");
        path.and_then(|path| env::split_paths(path).next()) == Some(directory.into())
    }

    /// Each setting is relative to the one before it.
    fn path(&self, names: &[&str]) -> PathBuf {
        let mut path = PathBuf::from("/");
        path.extend(names.iter().filter_map(|name| self.settings.get(*name)));
        path
    }

    /// Those of `wanted` that an index under a signed Release lists. apt keeps `InRelease` or
    /// `Release.gpg` only if it verified them, even for a source marked `trusted=yes`.
    pub fn signed(&self, wanted: &HashSet<Digest>) -> anyhow::Result<HashSet<Digest>> {
        let lists = self.path(&["dir", "dir::state", "dir::state::lists"]);
        let entries = fs::read_dir(&lists).into_iter().flatten().flatten();
        let names: Vec<_> = entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        let releases: Vec<_> = names
            .iter()
            .filter_map(|name| {
                let signed = name
                    .strip_suffix("InRelease")
                    .or(name.strip_suffix("Release.gpg"))
                    .map(|stem| (stem, true));
                signed.or(name.strip_suffix("Release").map(|stem| (stem, false)))
            })
            .collect();
        let mut found = HashSet::new();
        for name in &names {
            let (_, suffix) = name.rsplit_once('_').unwrap_or_default();
            let is_index = suffix.split('.').next() == Some("Packages") && !suffix.contains("diff");
            let release = releases
                .iter()
                .filter(|(stem, _)| name.starts_with(stem))
                .max();
            if is_index && matches!(release, Some((_, true))) && found.len() < wanted.len() {
                search(&lists.join(name), wanted, &mut found)
                    .with_context(|| format!("cannot read apt's index {name}"))?;
            }
        }
        Ok(found)
    }
}

fn search(index: &Path, wanted: &HashSet<Digest>, found: &mut HashSet<Digest>) -> io::Result<()> {
    if index.as_os_str().as_bytes().ends_with(b"_Packages") {
        return search_text(File::open(index)?, wanted, found);
    }
    let mut helper = Command::new("/usr/lib/apt/apt-helper")
        .arg("cat-file")
        .arg(index)
        .stdout(Stdio::piped())
        .spawn()?;
    let searched = helper
        .stdout
        .take()
        .map_or(Ok(()), |text| search_text(text, wanted, found));
    helper.wait().and(searched)
}

/// Debian's index is 50 MB, so this goes by blocks of whole lines rather than line by line.
fn search_text(
    index: impl io::Read,
    wanted: &HashSet<Digest>,
    found: &mut HashSet<Digest>,
) -> io::Result<()> {
    const FIELD: &[u8] = b"SHA256: ";
    let mut index = BufReader::with_capacity(1 << 16, index);
    let mut block = Vec::new();
    loop {
        block.clear();
        block.extend_from_slice(index.fill_buf()?);
        index.consume(block.len());
        if index.read_until(b'\n', &mut block)? == 0 && block.is_empty() {
            return Ok(());
        }
        let starts = memchr::memmem::find_iter(&block, FIELD)
            .filter(|&at| at == 0 || block[at - 1] == b'\n');
        let digests = starts.filter_map(|at| {
            str::from_utf8(block[at + FIELD.len()..].get(..64)?)
                .ok()?
                .parse()
                .ok()
        });
        found.extend(digests.filter(|digest: &Digest| wanted.contains(digest)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_plan() {
        let text = "VERSION 3\nDir=/\nDir::State=var/lib/apt\nDir::State::status=/var/lib/dpkg/status\n\n\
            old 1 amd64 none > - - none **REMOVE**\n\
            new - - none < 2 all none /srv/my debs/new.deb\n\
            new - - none < 2 all none **CONFIGURE**\n";
        let plan = Plan::read(text.as_bytes()).unwrap();
        assert_eq!(plan.archives, [Path::new("/srv/my debs/new.deb")]);
        assert_eq!(plan.removals, ["old"]);
        assert!(plan.is_for_this_host());
        let image = text.replace("=/var/lib/dpkg", "=/srv/image/var/lib/dpkg");
        assert!(!Plan::read(image.as_bytes()).unwrap().is_for_this_host());
        assert!(Plan::read(&b"/a.deb\n"[..]).is_err());
    }

    #[test]
    fn only_a_signed_release_vouches() {
        let lists = tempfile::tempdir().unwrap();
        let [signed, unsigned, local] = [b"s", b"u", b"l"].map(|content| Digest::of(content));
        let padding = "Package: other\n".repeat(4369);
        for (name, content) in [
            ("a_dists_x_InRelease", String::new()),
            (
                "a_dists_x_main_binary-amd64_Packages",
                format!("{padding}SHA256: {signed}\n SHA256: {local}\n"),
            ),
            ("a_dists_x_y_Release", String::new()),
            (
                "a_dists_x_y_main_binary-amd64_Packages",
                format!("SHA256: {unsigned}\n"),
            ),
        ] {
            fs::write(lists.path().join(name), content).unwrap();
        }
        let text = format!(
            "VERSION 3\nDir::State::lists={}\n\n",
            lists.path().display()
        );
        let plan = Plan::read(text.as_bytes()).unwrap();
        assert_eq!(
            plan.signed(&[signed, unsigned, local].into()).unwrap(),
            [signed].into()
        );
    }
}
