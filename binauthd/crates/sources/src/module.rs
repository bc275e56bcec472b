//! Kernel modules: their digest once decompressed, and what they ask of the kernel.

use std::{
    cell::Cell,
    collections::BTreeSet,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::{Context, ensure};
use binauth_host::inspect::open_regular;
use binauth_policy::{
    Digest, RawPath,
    module::{Risk, is_module},
};
use goblin::elf::{Elf, header::ET_REL, section_header::SHN_UNDEF};

use crate::archive::stream::{Hashed, SizeLimited, decompress};

const MAX_LEN: u64 = 1 << 30;

pub(crate) fn is_compressed(path: &Path) -> bool {
    !compression(path).is_empty()
}

fn compression(path: &Path) -> &str {
    let suffix = path.extension().and_then(|suffix| suffix.to_str());
    suffix
        .filter(|suffix| is_module(path) && *suffix != "ko")
        .unwrap_or_default()
}

fn decompressed<'a>(path: &Path, file: impl Read + 'a) -> anyhow::Result<impl Read + 'a> {
    let module = decompress(compression(path), BufReader::with_capacity(1 << 16, file))?;
    let complaint = "it expands to more than 1 GiB";
    Ok(SizeLimited::new(module, Cell::new(MAX_LEN), complaint))
}

/// Digests and sizes.
#[derive(Debug, PartialEq, Eq)]
pub struct Expanded {
    pub stored: (Digest, u64),
    /// What the kernel is handed when kmod decompresses the module itself.
    pub module: (Digest, u64),
}

/// Reads `file` once. `path` says how it is compressed, if at all.
pub fn expand(path: &Path, file: impl Read) -> anyhow::Result<Expanded> {
    let attempt = || {
        let mut stored = Hashed::new(file);
        let module = Digest::read(decompressed(path, &mut stored)?)?;
        let stored = stored.finish()?;
        anyhow::Ok(Expanded { stored, module })
    };
    attempt().with_context(|| format!("cannot decompress the module {}", RawPath::from(path)))
}

/// The risky symbols that the module at `path` imports, in order.
pub fn risky_imports(path: &Path) -> anyhow::Result<Vec<(Risk, String)>> {
    let attempt = || {
        let mut module = Vec::new();
        decompressed(path, open_regular(path)?)?.read_to_end(&mut module)?;
        let elf = Elf::parse(&module)?;
        ensure!(
            elf.header.e_type == ET_REL && !elf.syms.is_empty(),
            "it is not a kernel module"
        );
        let risky = elf
            .syms
            .iter()
            .filter(|symbol| symbol.st_shndx == SHN_UNDEF as usize)
            .filter_map(|symbol| elf.strtab.get_at(symbol.st_name))
            .filter_map(|name| Some((Risk::of(name)?, name.to_owned())));
        Ok(risky
            .into_iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>())
    };
    attempt().with_context(|| format!("cannot read the module {}", RawPath::from(path)))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use test_support::made_by;

    use super::*;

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
