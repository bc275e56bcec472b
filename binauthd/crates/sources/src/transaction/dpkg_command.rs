//! What a dpkg that was run by hand is about to do. It tells its hooks only the action, so the rest
//! comes from its command line.

use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use walkdir::WalkDir;

use crate::dpkg;

/// The long options whose value may be the next argument.
const TAKE_A_VALUE: [&str; 17] = [
    "abort-after",
    "admindir",
    "debug",
    "force",
    "ignore-depends",
    "instdir",
    "log",
    "no-force",
    "path-exclude",
    "path-include",
    "post-invoke",
    "pre-invoke",
    "refuse",
    "root",
    "status-fd",
    "status-logger",
    "verify-format",
];

#[derive(Debug, Default)]
pub struct DpkgCommand {
    pub archives: Vec<PathBuf>,
    pub removals: Vec<String>,
}

impl DpkgCommand {
    /// The command of the dpkg with this process ID, whose hook this process is. It is empty if
    /// that dpkg is filling a chroot or an image.
    pub fn of_hook(pid: u32) -> anyhow::Result<Self> {
        let is_host = |variable, host: &str| {
            let path = env::var_os(variable).filter(|path| !path.is_empty());
            path.is_none_or(|path| fs::canonicalize(path).ok() == fs::canonicalize(host).ok())
        };
        if !(is_host("DPKG_ROOT", "/") && is_host("DPKG_ADMINDIR", dpkg::DIRECTORY)) {
            return Ok(Self::default());
        }
        let action = env::var("DPKG_HOOK_ACTION").context("only dpkg can call this hook")?;
        let line =
            fs::read(format!("/proc/{pid}/cmdline")).context("cannot read dpkg's command")?;
        Ok(Self::parse(&action, &line)?)
    }

    fn parse(action: &str, line: &[u8]) -> io::Result<Self> {
        let words = line.strip_suffix(b"\0").unwrap_or(line);
        let mut words = words.split(|&byte| byte == 0).skip(1).peekable();
        let mut is_recursive = false;
        while let Some(option) = words.next_if(|word| matches!(word, [b'-', _, ..])) {
            let takes_next = match option.strip_prefix(b"--") {
                Some(b"") => break,
                Some(name) => {
                    is_recursive |= name == b"recursive";
                    TAKE_A_VALUE.iter().any(|known| known.as_bytes() == name)
                }
                None => {
                    is_recursive |= option.contains(&b'R');
                    option.ends_with(b"D")
                }
            };
            words.next_if(|_| takes_next);
        }
        let mut command = Self::default();
        for word in words {
            let path = Path::new(OsStr::from_bytes(word));
            match action {
                "install" | "unpack" if is_recursive => command.add_archives_below(path)?,
                "install" | "unpack" => command.archives.push(path.into()),
                _ => {
                    let name = word.split(|&byte| byte == b':').next().unwrap_or(word);
                    command.removals.push(String::from_utf8_lossy(name).into());
                }
            }
        }
        Ok(command)
    }

    fn add_archives_below(&mut self, directory: &Path) -> io::Result<()> {
        for entry in WalkDir::new(directory).follow_links(true) {
            let entry = entry?;
            if entry.file_type().is_file() && entry.file_name().as_bytes().ends_with(b".deb") {
                self.archives.push(entry.into_path());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use test_support::made_by;

    use super::*;

    /// Runs the real dpkg on a root of its own. Its hook saves the command line.
    const DPKG: &str = r#"
        for name in a b c; do
            mkdir -p $name/DEBIAN
            printf '%s\n' "Package: $name" 'Version: 1' 'Architecture: all' >$name/DEBIAN/control
            dpkg-deb --build $name $name.deb
        done
        mkdir -p pool/deep root/var/lib/dpkg; mv b.deb pool/deep; ln -s ../c.deb pool; : >pool/Packages
        run() {
            PATH=$PATH:/usr/sbin:/sbin dpkg --force-not-root --root root --log log \
                --pre-invoke 'cat /proc/$PPID/cmdline >line; printf %s $DPKG_HOOK_ACTION >action' "$@"
            dpkg-query --root root --show --showformat '${Package}' >installed
        }"#;

    /// Our reading of the last dpkg command in `script`, and the packages that are there after it.
    fn after(script: &str) -> (String, Vec<String>, String) {
        let directory = made_by(&format!("{DPKG}\n{script}"));
        let read = |name| fs::read_to_string(directory.path().join(name)).unwrap();
        let command = DpkgCommand::parse(&read("action"), read("line").as_bytes()).unwrap();
        let names = command
            .archives
            .iter()
            .map(|path| path.file_stem().unwrap());
        let mut names: Vec<_> = names.map(|name| name.to_str().unwrap()).collect();
        names.sort_unstable();
        let names = names.concat();
        (names, command.removals, read("installed"))
    }

    #[test]
    fn finds_the_archives_that_dpkg_installs() {
        for (arguments, expected) in [
            ("-i a.deb c.deb", "ac"),
            ("--force depends --abort-after 3 --install a.deb", "a"),
            ("--force-depends --path-exclude=/x --unpack -- a.deb", "a"),
            ("-D 1 -GiD1 c.deb", "c"),
            ("-iD 1 c.deb", "c"),
            ("-Ri $PWD/pool", "bc"),
            ("--unpack --recursive $PWD/pool/deep", "b"),
        ] {
            let found = after(&format!("run {arguments}"));
            assert_eq!(
                found,
                (expected.into(), vec![], expected.into()),
                "{arguments}"
            );
        }
    }

    #[test]
    fn finds_the_packages_that_dpkg_removes() {
        let found = after("run -i a.deb c.deb; run --purge a:all");
        assert_eq!(found, (String::new(), vec!["a".into()], "c".into()));
    }
}
