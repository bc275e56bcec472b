//! The programs that the configuration singles out, by the paths of their records.

use std::{
    collections::BTreeMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use binauth_common::{
    profile::Features,
    program::{Language, Marks},
};
use serde::Deserialize;

use crate::{AbsolutePath, RawPath};

/// `[interpreters]`: programs to treat like the usual ones of each language.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct Interpreters(BTreeMap<Language, Vec<AbsolutePath>>);

const USUAL_INTERPRETERS: [(Language, &str); 22] = [
    (Language::Sh, "/usr/bin/dash"),
    (Language::Sh, "/bin/dash"),
    (Language::Bash, "/usr/bin/bash"),
    (Language::Bash, "/bin/bash"),
    (Language::Python, "/usr/bin/python3*"),
    (Language::Python, "/usr/local/bin/python3*"),
    (Language::Perl, "/usr/bin/perl"),
    (Language::Perl, "/usr/bin/perl5*"),
    (Language::Perl, "/usr/local/bin/perl"),
    (Language::Java, "/usr/lib/jvm/*/bin/java"),
    (Language::Java, "/opt/java/*/bin/java"),
    (Language::Loader, "/usr/lib/*/ld-linux*"),
    (Language::Loader, "/lib/*/ld-linux*"),
    (Language::Loader, "/usr/lib64/ld-linux*"),
    (Language::Loader, "/usr/lib32/ld-linux*"),
    (Language::Loader, "/usr/lib/ld-linux*"),
    // Before glibc 2.34, those names are links to these.
    (Language::Loader, "/usr/lib/*/ld-2.*.so"),
    (Language::Loader, "/lib/*/ld-2.*.so"),
    (Language::Loader, "/usr/lib64/ld-2.*.so"),
    (Language::Loader, "/lib/ld-musl-*"),
    (Language::Loader, "/usr/lib/ld-musl-*"),
    (Language::Loader, "/usr/lib/*-musl/libc.so"),
];
/// How the names of qemu-user's programs go on after `qemu-`. QEMU's other programs open disks.
const EMULATED: &str = "aarch64 alpha arm cris hexagon hppa i386 loongarch m68k microblaze mips \
    nios2 or1k ppc riscv s390x sh4 sparc x86_64 xtensa";
/// systemd loads an LSM program for `RestrictFileSystems=`.
const USUAL_BPF_LOADER: &str = "/usr/lib/systemd/systemd";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Programs {
    /// Patterns that match in container images too.
    interpreters: Vec<(PathBuf, Marks)>,
    on_the_host: Vec<(PathBuf, Marks)>,
    self_copying: Vec<AbsolutePath>,
}

impl Programs {
    pub(crate) fn new(
        interpreters: &Interpreters,
        self_copying: &[AbsolutePath],
        bpf_loaders: &[AbsolutePath],
        features: Features,
    ) -> Self {
        let usual = USUAL_INTERPRETERS.map(|(language, path)| (language, Path::new(path)));
        let added = interpreters
            .0
            .iter()
            .flat_map(|(&language, paths)| paths.iter().map(move |path| (language, &*path.0)));
        let emulators = EMULATED.split(' ').map(|machine| {
            let path = format!("/usr/bin/qemu-{machine}*");
            (path.into(), Marks::interpreter(Language::Emulator))
        });
        let mut programs = Self {
            interpreters: usual
                .into_iter()
                .chain(added)
                .map(|(language, path)| (path.into(), Marks::interpreter(language)))
                .chain(emulators)
                .collect(),
            on_the_host: Vec::new(),
            self_copying: self_copying.into(),
        };
        if features.has_any(Features::BPF.union(Features::SEAL)) {
            let loaders = bpf_loaders.iter().map(|path| path.0.clone());
            let loaders = loaders.chain([USUAL_BPF_LOADER.into()]);
            programs
                .on_the_host
                .extend(loaders.map(|path| (path, Marks::BPF_LOADER)));
        }
        programs.on_the_host.extend([
            (crate::paths::DAEMON.into(), Marks::DAEMON),
            (crate::paths::CLI.into(), Marks::CLI),
        ]);
        programs
    }

    pub(crate) fn marks(&self, path: &RawPath, is_in_image: bool) -> Marks {
        let fits = |(pattern, _): &&(PathBuf, Marks)| matches(pattern, path);
        // The last wins, so that the configuration overrides the usual.
        let language = self.interpreters.iter().rfind(fits);
        let on_the_host = if is_in_image {
            &[]
        } else {
            &self.on_the_host[..]
        };
        let rights = on_the_host.iter().filter(fits);
        language
            .into_iter()
            .chain(rights)
            .fold(Marks::NONE, |all, (_, marks)| all.union(*marks))
    }

    pub(crate) fn copies_itself(&self, path: &RawPath) -> bool {
        self.self_copying
            .iter()
            .any(|pattern| matches(&pattern.0, path))
    }
}

/// Each name of `pattern` may hold one `*`.
fn matches(pattern: &Path, path: &RawPath) -> bool {
    let pattern = pattern.as_os_str().as_bytes();
    let Some(star) = memchr::memchr(b'*', pattern) else {
        return pattern == path.as_bytes();
    };
    // Every record is tried against every pattern, and this rules out most pairs.
    if !path.as_bytes().starts_with(&pattern[..star]) {
        return false;
    }
    let mut names = path.as_bytes().split(|&byte| byte == b'/');
    let all_match = pattern.split(|&byte| byte == b'/').all(|wanted| {
        names
            .next()
            .is_some_and(|name| match memchr::memchr(b'*', wanted) {
                Some(star) => name
                    .strip_prefix(&wanted[..star])
                    .is_some_and(|rest| rest.ends_with(&wanted[star + 1..])),
                None => name == wanted,
            })
    });
    all_match && names.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_within_one_name() {
        let fits = |path: &str| matches("/jvm/*-jdk/java*".as_ref(), &path.as_bytes().into());
        assert!(fits("/jvm/17-jdk/java") && fits("/jvm/-jdk/java17"));
        assert!(!fits("/jvm/a/17-jdk/java") && !fits("/jvm/17-jdk/java/x") && !fits("/jvm/17-jdk"));
    }
}
