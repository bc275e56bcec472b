//! What a program says about itself: an ELF package note or a PE version resource.

use std::os::unix::fs::FileExt;

use binauth_host::{classify::Kind, scan_file::OpenFile};
use binauth_policy::software::Purl;
use goblin::{
    container::Ctx,
    elf::{Elf, ProgramHeader, note::NoteDataIterator, program_header::PT_NOTE},
    pe::{PE, options::ParseOptions},
};
use serde::Deserialize;

/// `.note.package`, as systemd's "ELF package metadata" defines it.
const PACKAGE_NOTE: (&str, u32) = ("FDO", 0xcafe_1a7e);
const MAX_NOTES: u64 = 64 << 10;
/// Reading resources takes the whole file in memory.
const MAX_PE: u64 = 128 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct PackageNote {
    r#type: String,
    os: String,
    name: String,
    version: String,
    architecture: String,
}

pub(crate) fn id(file: &OpenFile) -> Option<Purl> {
    let id = match file.kind? {
        Kind::Elf => from_note(file)?,
        Kind::Pe if file.size <= MAX_PE => from_resource(&read(file, 0, file.size)?)?,
        _ => return None,
    };
    // The file's author chose these words; only a valid ID of bounded length gets through.
    id.to_string().parse().ok().filter(|parsed| *parsed == id)
}

/// Up to `size` bytes, as far as the file has them.
pub(crate) fn read(file: &OpenFile, offset: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size.min(file.size.checked_sub(offset)?) as usize];
    file.file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
}

fn from_note(file: &OpenFile) -> Option<Purl> {
    let start = read(file, 0, 4096)?;
    let header = Elf::parse_header(&start).ok()?;
    let layout = Ctx::new(header.container().ok()?, header.endianness().ok()?);
    let segments = ProgramHeader::parse(
        &start,
        header.e_phoff as usize,
        header.e_phnum.into(),
        layout,
    )
    .ok()?;
    let mut notes = segments.iter().filter(|segment| segment.p_type == PT_NOTE);
    let note: PackageNote = notes.find_map(|segment| {
        let data = read(file, segment.p_offset, segment.p_filesz.min(MAX_NOTES))?;
        let notes = NoteDataIterator {
            data: &data,
            size: data.len(),
            offset: 0,
            ctx: (segment.p_align as usize, layout),
        };
        let note = notes
            .map_while(Result::ok)
            .find(|note| (note.name, note.n_type) == PACKAGE_NOTE)?;
        serde_json::from_slice(note.desc.split(|&byte| byte == 0).next()?).ok()
    })?;
    let kind = if note.r#type.is_empty() {
        "generic"
    } else {
        &note.r#type
    };
    Some(Purl::new(kind, &note.os, &note.name, &note.version).with("arch", &note.architecture))
}

fn from_resource(bytes: &[u8]) -> Option<Purl> {
    let options = ParseOptions::default()
        .with_parse_imports(false)
        .with_parse_tls_data(false);
    let strings = PE::parse_with_opts(bytes, &options)
        .ok()?
        .resource_data?
        .version_info?
        .string_info;
    let text = |value: Option<String>| value.unwrap_or_default().trim().to_owned();
    let id = Purl::new(
        "generic",
        &text(strings.company_name()),
        &text(strings.product_name()),
        &text(strings.product_version().or_else(|| strings.file_version())),
    );
    Some(id.with("file_name", &text(strings.original_filename())))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use test_support::made_by;

    use super::*;

    /// The ID in the file `out` that `script` makes. No truncation of the file may panic.
    fn id_of_output(script: &str) -> Option<String> {
        let directory = made_by(script);
        let path = directory.path().join("out");
        let read_id = || id(&OpenFile::open(&path).unwrap()).map(|id| id.to_string());
        let (whole, file) = (
            read_id(),
            fs::File::options().write(true).open(&path).unwrap(),
        );
        for length in (0..file.metadata().unwrap().len()).rev().step_by(7) {
            file.set_len(length).unwrap();
            read_id();
        }
        whole
    }

    #[test]
    fn reads_an_elf_package_note() {
        let link = "as -o empty.o /dev/null; ld -shared -o out empty.o";
        let note =
            r#"{"type":"rpm","os":"fedora","name":"tool","version":"1-2","architecture":"x86_64"}"#;
        let id = id_of_output(&format!("{link} --package-metadata='{note}'"));
        assert_eq!(id.unwrap(), "pkg:rpm/fedora/tool@1-2?arch=x86_64");
        assert_eq!(
            id_of_output(&format!("{link} --package-metadata='{{}}'")),
            None
        );
        assert_eq!(id_of_output(link), None);
    }

    #[test]
    fn reads_a_pe_version_resource() {
        let id = id_of_output(
            r#"echo '1 VERSIONINFO FILEVERSION 1,2,0,0 { BLOCK "StringFileInfo" { BLOCK "040904b0" {
                VALUE "CompanyName", "Acme, Inc."
                VALUE "ProductName", "Road Runner"
                VALUE "ProductVersion", "1.2"
                VALUE "OriginalFilename", "run.exe" } } }' >version.rc
            x86_64-w64-mingw32-windres --preprocessor=cat version.rc version.o
            x86_64-w64-mingw32-ld --entry=0 -o out.exe version.o; mv out.exe out"#,
        );
        assert_eq!(
            id.unwrap(),
            "pkg:generic/Acme%2C%20Inc./Road%20Runner@1.2?file_name=run.exe"
        );
    }
}
