//! The code that an administrator needs in order to log in and put things right.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use crate::{dependencies, node};

/// Looked for in each of [`PROGRAM_DIRECTORIES`].
const PROGRAMS: [&str; 23] = [
    "init",
    "systemctl",
    "mount",
    "modprobe",
    "agetty",
    "sulogin",
    "login",
    "sshd",
    "su",
    "sudo",
    "unix_chkpwd",
    "sh",
    "bash",
    "apt",
    "apt-get",
    "dpkg",
    "dpkg-deb",
    "dpkg-split",
    "tar",
    "rpm",
    "dnf",
    "binauth",
    "binauthd",
];
const PROGRAM_DIRECTORIES: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/// What those programs start or load by a fixed path.
const HELPERS: [&str; 8] = [
    "/usr/lib/systemd/systemd-executor",
    "/usr/lib/systemd/systemd-journald",
    "/usr/lib/systemd/systemd-udevd",
    "/usr/lib/openssh/sshd-auth",
    "/usr/lib/openssh/sshd-session",
    "/usr/libexec/openssh/sshd-auth",
    "/usr/libexec/openssh/sshd-session",
    "/usr/libexec/sudo/sudoers.so",
];

/// Those of the essential files that this host has, with all that they load.
pub fn find() -> Vec<PathBuf> {
    let programs = PROGRAM_DIRECTORIES
        .iter()
        .flat_map(|directory| PROGRAMS.map(|name| Path::new(directory).join(name)));
    // Found by location as well, for an installation outside the usual directories.
    let own = std::env::current_exe()
        .into_iter()
        .flat_map(|exe| ["binauth", "binauthd"].map(|name| exe.with_file_name(name)));
    let roots = programs
        .chain(own)
        .chain(HELPERS.map(PathBuf::from))
        .chain(root_shell(&read("/etc/passwd")))
        .chain(plugins())
        .chain(node::programs());
    let found = dependencies::closure(roots)
        .into_iter()
        .map(|file| file.path);
    found.filter(|path| path.is_file()).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

/// The PAM and NSS modules that the host is configured to load, and what it preloads.
fn plugins() -> Vec<PathBuf> {
    let libraries = super::library_cache::read();
    let library = |name: &str| libraries.get(OsStr::new(name)).cloned().unwrap_or_default();
    let pam_files = fs::read_dir("/etc/pam.d").into_iter().flatten().flatten();
    let pam: String = pam_files.map(|entry| read(entry.path()) + "\n").collect();
    let (nss, preload) = (read("/etc/nsswitch.conf"), read("/etc/ld.so.preload"));
    let pam_directories: Vec<_> = library("libpam.so.0")
        .iter()
        .map(|pam| pam.with_file_name("security"))
        .collect();
    let pam_modules = words(&pam).filter(|word| word.ends_with(".so"));
    pam_modules
        .flat_map(|name| {
            pam_directories
                .iter()
                .map(move |directory| directory.join(name))
        })
        .chain(words(&nss).flat_map(|service| library(&format!("libnss_{service}.so.2"))))
        .chain(words(&preload).map(PathBuf::from))
        .collect()
}

/// The words of a configuration file, without its comments.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter_map(|line| line.split('#').next())
        .flat_map(str::split_whitespace)
}

fn root_shell(passwd: &str) -> Option<PathBuf> {
    let root = passwd
        .lines()
        .find(|line| line.split(':').nth(2) == Some("0"))?;
    root.split(':').nth(6).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn includes_the_shell_its_loader_and_libc() {
        let essentials = find();
        let needed = dependencies::closure(["/bin/sh".into()]);
        assert!(needed.len() >= 3);
        assert!(needed.iter().all(|file| essentials.contains(&file.path)));
    }

    #[test]
    fn reads_configuration_words_and_the_shell_of_root() {
        let pam = "# auth pam_old.so\r\nauth [default=1] pam_unix.so nullok # pam_x.so\n";
        assert!(words(pam).eq(["auth", "[default=1]", "pam_unix.so", "nullok"]));
        assert_eq!(
            root_shell("a:x:1:0::/:/bin/a\nroot:x:0:0::/root:/bin/zsh\n"),
            Some("/bin/zsh".into())
        );
    }
}
