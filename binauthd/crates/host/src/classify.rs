//! Tells code from data by a file's first bytes. Half of all libraries lack the x bit.

use std::{
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use binauth_policy::module::is_module;
use goblin::{
    elf::{Elf, header},
    pe::header::DosHeader,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An ELF program or shared library.
    Elf,
    /// A kernel module, compressed or not, or another ELF object that cannot run as it is.
    Object,
    /// A Windows or EFI program.
    Pe,
    /// Text with the x bit.
    Script,
    /// Code that only an interpreter opens.
    Interpreted,
}

impl Kind {
    /// Whether the kernel sees this code being executed or mapped.
    pub fn runs_directly(self) -> bool {
        matches!(self, Self::Elf | Self::Script)
    }
}

const INTERPRETED_SUFFIXES: [&str; 23] = [
    ".awk", ".bash", ".cjs", ".class", ".ear", ".jar", ".js", ".lua", ".mjs", ".ph", ".php", ".pl",
    ".pm", ".pmc", ".pth", ".py", ".pyz", ".pyc", ".rb", ".sh", ".tcl", ".war", ".zsh",
];

/// The start of a file or archive member: all that classifying it takes.
pub struct Head(pub Vec<u8>);

impl Head {
    const LEN: usize = 1024;

    pub fn read(reader: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::with_capacity(Self::LEN);
        reader.take(Self::LEN as u64).read_to_end(&mut bytes)?;
        Ok(Self(bytes))
    }

    /// The kind of code in a file with this name and mode; `None` for data.
    pub fn kind(&self, path: &Path, mode: u32) -> Option<Kind> {
        let head = &self.0[..];
        let has_shebang = head.starts_with(b"#!");
        if head.starts_with(header::ELFMAG) {
            match Elf::parse_header(head).ok()?.e_type {
                header::ET_CORE => None,
                header::ET_EXEC | header::ET_DYN => Some(Kind::Elf),
                _ => Some(Kind::Object),
            }
        } else if head.starts_with(b"MZ") && DosHeader::parse(head).is_ok() {
            Some(Kind::Pe)
        } else if mode & 0o111 != 0 && (has_shebang || !head.contains(&0)) {
            Some(Kind::Script)
        } else if is_module(path) {
            Some(Kind::Object)
        } else {
            let is_text = !(head.is_empty() || head.contains(&0));
            (has_shebang
                || ends_with_any(path, &INTERPRETED_SUFFIXES)
                || is_text && may_be_sourced(path))
            .then_some(Kind::Interpreted)
        }
    }
}

/// Shell libraries such as /usr/lib/lsb/init-functions have neither a `#!` line nor a suffix.
fn may_be_sourced(path: &Path) -> bool {
    const SHARED: [&str; 4] = ["/lib", "/usr/lib", "/usr/libexec", "/usr/share"];
    const NEVER: [&str; 8] = [
        "X11",
        "bug",
        "common-licenses",
        "doc",
        "doc-base",
        "i18n",
        "lintian",
        "zoneinfo",
    ];
    let within = SHARED
        .iter()
        .find_map(|directory| path.strip_prefix(directory).ok());
    path.extension().is_none()
        && within.is_some_and(|rest| !NEVER.iter().any(|name| rest.starts_with(name)))
}

/// A guess for a file that is no longer there to be read.
pub fn is_named_like_code(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let directory = path.parent().unwrap_or(path);
    // Minimal images leave documentation out, examples included.
    !path.starts_with("/usr/share/doc")
        && (["bin", "sbin"].iter().any(|bin| directory.ends_with(bin))
            || path.starts_with("/usr/libexec")
            || name.ends_with(".so")
            || name.starts_with("lib") && name.contains(".so.")
            || is_module(path)
            || ends_with_any(path, &INTERPRETED_SUFFIXES))
}

fn ends_with_any(path: &Path, suffixes: &[&str]) -> bool {
    let path = path.as_os_str().as_bytes();
    suffixes
        .iter()
        .any(|suffix| path.ends_with(suffix.as_bytes()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    fn kind(name: &str, mode: u32, content: &[u8]) -> Option<Kind> {
        Head::read(content).unwrap().kind(name.as_ref(), mode)
    }

    #[test]
    fn elf_is_code_whatever_its_mode_unless_it_is_a_core_dump() {
        let mut elf = std::fs::read("/bin/sh").unwrap();
        assert_eq!(kind("notes.txt", 0o644, &elf), Some(Kind::Elf));
        elf[16] = header::ET_REL as u8;
        assert_eq!(kind("a.o", 0o644, &elf), Some(Kind::Object));
        elf[16] = header::ET_CORE as u8;
        assert_eq!(kind("core", 0o755, &elf), None);
    }

    #[test]
    fn text_is_code_by_mode_shebang_or_suffix() {
        assert_eq!(kind("a", 0o755, b"#!/bin/sh\n\0"), Some(Kind::Script));
        assert_eq!(kind("a", 0o700, b"echo\n"), Some(Kind::Script));
        assert_eq!(kind("a", 0o644, b"#!/bin/sh\n"), Some(Kind::Interpreted));
        assert_eq!(kind("a.pm", 0o644, b"1;\n"), Some(Kind::Interpreted));
        assert_eq!(kind("a.ko.xz", 0o644, b"\xfd7zXZ\0"), Some(Kind::Object));
        assert_eq!(
            kind("/lib/a/functions", 0o644, b"f() { :; }"),
            Some(Kind::Interpreted)
        );
        assert_eq!(kind("/usr/share/doc/a/copyright", 0o644, b"Text"), None);
        assert_eq!(kind("a.txt", 0o644, b"MZ is a prefix\n"), None);
        assert_eq!(kind("a.png", 0o755, b"\x89PNG\0\0"), None);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn binary_junk_is_no_script(magic in "\x7fELF|MZ", rest: Vec<u8>) {
            let content = [magic.as_bytes(), b"\0", &rest].concat();
            prop_assert_ne!(kind("a", 0o755, &content), Some(Kind::Script));
        }
    }
}
