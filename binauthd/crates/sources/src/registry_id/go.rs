//! The build information that Go's linker puts into a program.

use binauth_host::scan_file::OpenFile;
use binauth_policy::software::Registry;
use goblin::{
    container::Ctx,
    elf::{Elf, ProgramHeader, SectionHeader, program_header::PT_LOAD},
};

use super::Identity;
use crate::embedded_id::read;

const SECTION: &[u8] = b".go.buildinfo\0";
const MAGIC: &[u8] = b"\xff Go buildinf:";
/// A flag in the header: since Go 1.18 the texts follow it. Before, it pointed to them.
const INLINE: u8 = 2;
const MAX_LEN: u64 = 1 << 20;

pub(crate) fn identity(file: &OpenFile) -> Option<Identity> {
    let (toolchain, modules) = texts(file)?;
    let (toolchain, modules) = (
        String::from_utf8_lossy(&toolchain),
        String::from_utf8_lossy(&modules),
    );
    Some(parse(&toolchain, &modules))
}

/// The toolchain's version, and the list of modules.
fn texts(file: &OpenFile) -> Option<(Vec<u8>, Vec<u8>)> {
    let start = read(file, 0, 4096)?;
    let header = Elf::parse_header(&start).ok()?;
    let layout = Ctx::new(header.container().ok()?, header.endianness().ok()?);
    let table_len = u64::from(header.e_shnum) * SectionHeader::size(layout) as u64;
    let table = read(file, header.e_shoff, table_len)?;
    let sections = SectionHeader::parse_from(&table, 0, header.e_shnum.into(), layout).ok()?;
    let content = |of: &SectionHeader| read(file, of.sh_offset, of.sh_size.min(MAX_LEN));
    let names = content(sections.get(usize::from(header.e_shstrndx))?)?;
    let info = content(sections.iter().find(|section| {
        let name = names.get(section.sh_name..);
        name.is_some_and(|name| name.starts_with(SECTION))
    })?)?;
    let (&[word_len, flags], pointers) = info.strip_prefix(MAGIC)?.split_first_chunk()?;
    if flags & INLINE != 0 {
        let mut rest = pointers.get(16..)?;
        return Some((take_text(&mut rest)?, take_text(&mut rest)?));
    }
    let (offset, count) = (header.e_phoff as usize, header.e_phnum.into());
    let segments = ProgramHeader::parse(&start, offset, count, layout).ok()?;
    let at = |address: u64, len: u64| {
        let mut loaded = segments.iter().filter(|it| it.p_type == PT_LOAD);
        let offset = loaded.find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr)?;
            (within < segment.p_filesz).then_some(segment.p_offset.checked_add(within)?)
        });
        read(file, offset?, len.min(MAX_LEN))
    };
    let word = |bytes: &[u8], index: usize| {
        let mut word = bytes.chunks(word_len.max(1).into()).nth(index)?.to_vec();
        if layout.is_little_endian() {
            word.reverse();
        }
        Some(word.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    };
    let text = |index| {
        let string = at(word(pointers, index)?, 16)?;
        at(word(&string, 0)?, word(&string, 1)?)
    };
    Some((text(0)?, text(1).unwrap_or_default()))
}

/// A text after its length, which has seven bits to a byte.
fn take_text(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let last = bytes.iter().take(4).position(|byte| byte & 0x80 == 0)?;
    let digits = bytes.split_off(..=last)?.iter().rev();
    let len = digits.fold(0, |len, byte| len << 7 | usize::from(byte & 0x7f));
    bytes.split_off(..len).map(<[u8]>::to_vec)
}

pub(super) fn parse(toolchain: &str, modules: &str) -> Identity {
    let (mut main, mut dependencies) = (None, Vec::new());
    for line in modules.lines() {
        let mut fields = line.split('\t');
        let (kind, path) = (fields.next(), fields.next().unwrap_or_default());
        // What was built from a directory has the version `(devel)`, or none.
        let version = fields.next().filter(|version| version.starts_with('v'));
        let module = Registry::Go.id(path, version.unwrap_or_default());
        match kind {
            Some("mod") => main = module,
            Some("dep") => dependencies.push(module),
            Some("=>") if version.is_some() => {
                *dependencies.last_mut().unwrap_or(&mut main) = module;
            }
            _ => {}
        }
    }
    dependencies.push(Registry::Go.id("stdlib", &semantic(toolchain).unwrap_or_default()));
    Identity {
        own: main.map(|id| (id, "go-build-info")),
        components: dependencies.into_iter().flatten().collect(),
    }
}

/// `go1.21rc2` as advisories write it: `1.21.0-rc.2`.
fn semantic(toolchain: &str) -> Option<String> {
    let release = toolchain.strip_prefix("go")?.split([' ', '-']).next()?;
    let letter = release.find(|it: char| it.is_ascii_alphabetic());
    let (numbers, preview) = release.split_at(letter.unwrap_or(release.len()));
    let zeros = ".0".repeat(3usize.saturating_sub(numbers.split('.').count()));
    Some(match preview.find(|it: char| it.is_ascii_digit()) {
        Some(digit) => {
            let (stage, number) = preview.split_at(digit);
            format!("{numbers}{zeros}-{stage}.{number}")
        }
        None => format!("{numbers}{zeros}"),
    })
}
