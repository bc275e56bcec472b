//! The programs that the configuration singles out, by the paths of their records.

use std::{collections::BTreeMap, path::Path};

use binauth_common::{
    profile::Features,
    program::{Language, Marks},
};
use serde::Deserialize;

use crate::{
    AbsolutePath, RawPath,
    path_pattern::{Candidate, PathPattern},
};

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
const BUSYBOX: [&str; 2] = ["/usr/bin/busybox*", "/bin/busybox*"];
/// How the names of qemu-user's programs go on after `qemu-`. QEMU's other programs open disks.
const EMULATED: &str = "aarch64 alpha arm cris hexagon hppa i386 loongarch m68k microblaze mips \
    nios2 or1k ppc riscv s390x sh4 sparc x86_64 xtensa";
/// systemd loads an LSM program for `RestrictFileSystems=`.
const USUAL_BPF_LOADER: &str = "/usr/lib/systemd/systemd";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Programs {
    /// Patterns that match in container images too.
    interpreters: Vec<(PathPattern, Marks)>,
    on_the_host: Vec<(PathPattern, Marks)>,
    self_copying: Vec<PathPattern>,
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
            (
                PathPattern::new(path),
                Marks::interpreter(Language::Emulator),
            )
        });
        let multicall = Marks::interpreter(Language::Sh).union(Marks::MULTICALL);
        let busybox = BUSYBOX.map(|path| (PathPattern::new(path), multicall));
        let plain = usual
            .into_iter()
            .chain(added)
            .map(|(language, path)| (PathPattern::new(path), Marks::interpreter(language)));
        let mut programs = Self {
            interpreters: busybox.into_iter().chain(plain).chain(emulators).collect(),
            on_the_host: Vec::new(),
            self_copying: self_copying
                .iter()
                .map(|it| PathPattern::new(&it.0))
                .collect(),
        };
        if features.has_any(Features::BPF.union(Features::SEAL)) {
            let loaders = bpf_loaders.iter().map(|path| path.0.clone());
            let loaders = loaders.chain([USUAL_BPF_LOADER.into()]);
            programs
                .on_the_host
                .extend(loaders.map(|path| (PathPattern::new(path), Marks::BPF_LOADER)));
        }
        programs.on_the_host.extend([
            (PathPattern::new(crate::paths::DAEMON), Marks::DAEMON),
            (PathPattern::new(crate::paths::CLI), Marks::CLI),
        ]);
        programs
    }

    pub(crate) fn marks(&self, path: &RawPath, is_in_image: bool) -> Marks {
        let path = Candidate::new(path);
        let fits = |(pattern, _): &&(PathPattern, Marks)| pattern.matches(path);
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
        let mut patterns = self.self_copying.iter();
        patterns.any(|pattern| pattern.matches(Candidate::new(path)))
    }
}
