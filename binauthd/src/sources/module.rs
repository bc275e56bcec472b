//! Kernel modules: their digest once decompressed, and what they ask of the kernel.

use std::{
    cell::Cell,
    collections::BTreeSet,
    fmt,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use goblin::elf::{Elf, header::ET_REL, section_header::SHN_UNDEF};
use serde::{Deserialize, Serialize};

use super::{
    archive::stream::{Hashed, Rationed, decompress},
    classify::{MODULE_SUFFIXES, ends_with_any},
};
use crate::{
    host::file::open_regular,
    policy::{Digest, RawPath},
};

const MAX_LEN: u64 = 1 << 30;

pub(crate) fn is_module(path: &Path) -> bool {
    ends_with_any(path, &MODULE_SUFFIXES)
}

pub(crate) fn is_compressed(path: &Path) -> bool {
    !compression(path).is_empty()
}

fn compression(path: &Path) -> &str {
    let suffix = path.extension().and_then(|suffix| suffix.to_str());
    (suffix.filter(|suffix| is_module(path) && *suffix != "ko")).unwrap_or_default()
}

fn decompressed<'a>(path: &Path, file: impl Read + 'a) -> anyhow::Result<impl Read + 'a> {
    let module = decompress(compression(path), BufReader::with_capacity(1 << 16, file))?;
    let complaint = "it expands to more than 1 GiB";
    Ok(Rationed::new(module, Cell::new(MAX_LEN), complaint))
}

/// Digests and sizes.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Expanded {
    pub(crate) stored: (Digest, u64),
    /// What the kernel is handed when kmod decompresses the module itself.
    pub(crate) module: (Digest, u64),
}

/// Reads `file` once. `path` says how it is compressed, if at all.
pub(crate) fn expand(path: &Path, file: impl Read) -> anyhow::Result<Expanded> {
    let attempt = || {
        let mut stored = Hashed::new(file);
        let module = Digest::read(decompressed(path, &mut stored)?)?;
        let stored = stored.finish()?;
        anyhow::Ok(Expanded { stored, module })
    };
    attempt().with_context(|| format!("cannot decompress the module {}", RawPath::from(path)))
}

/// A kind of kernel interface that a rootkit needs and a driver does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Risk {
    /// Finding symbols that the kernel does not export
    SymbolLookup,
    /// Rewriting the kernel's code
    TextPatching,
    /// Making kernel memory writable or executable
    PageTables,
    /// Giving a process other credentials for good
    Credentials,
    /// Intercepting kernel functions
    Hooking,
}

impl Risk {
    /// Leaves out what drivers and filesystems commonly use: the caching attributes of pages,
    /// `symbol_get`, tracepoints of their own, and credentials borrowed for one operation.
    fn of(symbol: &str) -> Option<Self> {
        let starts = |prefixes: &str| prefixes.split(' ').any(|start| symbol.starts_with(start));
        let is = |names: &str| names.split(' ').any(|name| name == symbol);
        Some(
            if starts("kallsyms_ module_kallsyms_")
                || is("find_module find_symbol for_each_kernel_tracepoint sys_call_table")
            {
                Self::SymbolLookup
            } else if starts("text_poke smp_text_poke aarch64_insn_patch aarch64_insn_write klp_")
                || is("patch_text copy_to_kernel_nofault probe_kernel_write")
            {
                Self::TextPatching
            } else if starts("lookup_address set_direct_map_")
                || is("set_memory_rw set_memory_ro set_memory_rox set_memory_x set_pages_rw")
                || is("native_write_cr0 native_write_cr4 init_mm update_mapping_prot")
            {
                Self::PageTables
            } else if is("commit_creds init_cred") {
                Self::Credentials
            } else if starts("register_kprobe register_kretprobe register_fprobe uprobe_register")
                || starts("register_ftrace_function register_ftrace_direct ftrace_set_filter")
                || is("register_wide_hw_breakpoint security_add_hooks security_hook_heads")
            {
                Self::Hooking
            } else {
                return None;
            },
        )
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// The risky symbols that the module at `path` imports, in order.
pub(crate) fn risky_imports(path: &Path) -> anyhow::Result<Vec<(Risk, String)>> {
    let attempt = || {
        let mut module = Vec::new();
        decompressed(path, open_regular(path)?)?.read_to_end(&mut module)?;
        let elf = Elf::parse(&module)?;
        ensure!(
            elf.header.e_type == ET_REL && !elf.syms.is_empty(),
            "it is not a kernel module"
        );
        let risky = (elf.syms.iter())
            .filter(|symbol| symbol.st_shndx == SHN_UNDEF as usize)
            .filter_map(|symbol| elf.strtab.get_at(symbol.st_name))
            .filter_map(|name| Some((Risk::of(name)?, name.to_owned())));
        Ok(Vec::from_iter(BTreeSet::from_iter(risky)))
    };
    attempt().with_context(|| format!("cannot read the module {}", RawPath::from(path)))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::testing::made_by;

    fn modules() -> tempfile::TempDir {
        xtask::setup::apt_install(&["xz-utils", "zstd"]).unwrap();
        made_by(
            "echo '.quad commit_creds, register_kprobe, set_memory_wc; text_poke: .quad 0' >m.s
            cc -c m.s -o m.ko; xz -k m.ko; zstd -q m.ko; gzip -k m.ko
            head -c 100 m.ko.xz >cut.ko.xz; cp /bin/true program.ko",
        )
    }

    #[test]
    fn expands_and_lists_imports_whatever_the_compression() {
        let made = modules();
        let measure = |bytes: &[u8]| (Digest::of(bytes), bytes.len() as u64);
        let module = measure(&fs::read(made.path().join("m.ko")).unwrap());
        for name in ["m.ko", "m.ko.xz", "m.ko.zst", "m.ko.gz"] {
            let path = made.path().join(name);
            let bytes = fs::read(&path).unwrap();
            let stored = measure(&bytes);
            assert!(is_module(&path));
            assert_eq!(is_compressed(&path), name != "m.ko");
            let expanded = expand(&path, &bytes[..]).unwrap();
            assert_eq!(expanded, Expanded { stored, module });
            let expected = [
                (Risk::Credentials, "commit_creds".into()),
                (Risk::Hooking, "register_kprobe".into()),
            ];
            assert_eq!(risky_imports(&path).unwrap(), expected);
        }
        assert!(!is_compressed("notes.xz".as_ref()));
        assert_eq!(Risk::PageTables.to_string(), "page-tables");
    }

    #[test]
    fn refuses_what_is_no_whole_module() {
        let made = modules();
        let cut = made.path().join("cut.ko.xz");
        assert!(expand(&cut, fs::File::open(&cut).unwrap()).is_err());
        assert!(risky_imports(&cut).is_err());
        assert!(risky_imports(&made.path().join("program.ko")).is_err());
    }
}
