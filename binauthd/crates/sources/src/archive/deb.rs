//! A .deb: an `ar` archive of a version, a tar of control files and a tar of data.

use std::{
    cell::Cell,
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use binauth_policy::{
    Digest,
    software::{Manager, package::Package},
};
use tar::EntryType;

use super::{
    Archive, Payload, Scripts,
    stream::{Exactly, Observed, Observer, SizeLimited, decompress, drain},
};
use crate::dpkg;

pub(super) const MAGIC: &[u8] = b"!<arch>\n";
const MAX_CONTROL_FILE: u64 = 16 << 20;
/// The tar reader holds long names in memory, whatever length they claim.
const MAX_TAR_HEADER: u64 = 64 << 10;

type ControlFiles = BTreeMap<String, Vec<u8>>;

pub(super) fn read(
    mut file: impl BufRead,
    empty: Payload,
    observe: Observer<'_>,
) -> anyhow::Result<Archive> {
    file.consume(MAGIC.len());
    let mut control = None;
    loop {
        let (name, size) = member_header(&mut file)?;
        let mut member = BufReader::with_capacity(1 << 16, Exactly::new(&mut file, size));
        let method = |stem| Some(name.strip_prefix(stem)?.trim_start_matches('.'));
        if let Some(method) = method("control.tar") {
            control = Some(describe(&control_files(decompress(method, &mut member)?)?)?);
        } else if let Some(method) = method("data.tar") {
            let (package, scripts) = control.context("it has no control.tar")?;
            let payload = match method {
                "" => payload(empty, decompress(method, member)?)?,
                _ => payload(
                    empty,
                    BufReader::with_capacity(
                        1 << 16,
                        Observed(decompress(method, member)?, observe),
                    ),
                )?,
            };
            return Ok(Archive {
                package,
                payload,
                scripts,
            });
        }
        drain(member)?;
        drain(Exactly::new(&mut file, size % 2))?;
    }
}

fn member_header(file: &mut impl Read) -> anyhow::Result<(String, u64)> {
    let mut header = [0; 60];
    file.read_exact(&mut header)?;
    let name = String::from_utf8_lossy(&header[..16]);
    let size = String::from_utf8_lossy(&header[48..58]).trim().parse().ok();
    let (Some(size), true) = (size, header.ends_with(b"`\n")) else {
        bail!("an ar header is damaged");
    };
    Ok((name.trim_end_matches([' ', '/']).to_owned(), size))
}

/// Visits every entry, then reads on to the end, where compressed streams keep their checksum.
fn for_each_entry<R: Read>(
    data: R,
    mut visit: impl FnMut(&mut tar::Entry<'_, SizeLimited<R, &Cell<u64>>>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let allowance = Cell::new(MAX_TAR_HEADER);
    let mut tar = tar::Archive::new(SizeLimited::new(
        data,
        &allowance,
        "a tar header exceeds 64 KiB",
    ));
    for entry in tar.entries()? {
        let mut entry = entry?;
        allowance.set(u64::MAX);
        visit(&mut entry)?;
        drain(entry)?;
        allowance.set(MAX_TAR_HEADER);
    }
    allowance.set(u64::MAX);
    Ok(drain(tar.into_inner())?)
}

fn control_files(data: impl Read) -> anyhow::Result<ControlFiles> {
    let (mut files, mut names) = (ControlFiles::new(), Payload::default());
    for_each_entry(data, |entry| {
        let path = names.admit(&entry.path_bytes())?;
        let name = path.to_string_lossy()[1..].to_owned();
        if name == "control" || dpkg::MAINTAINER_SCRIPTS.contains(&&*name) {
            ensure!(
                entry.size() <= MAX_CONTROL_FILE,
                "its {name} file exceeds 16 MiB"
            );
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            // Some packages ship one script under several names.
            if let Some(original) = entry.link_name()? {
                let original = original.file_name().unwrap_or_default().to_string_lossy();
                content = files.get(&*original).cloned().unwrap_or_default();
            }
            files.insert(name, content);
        } else if name == "templates" {
            // For a package with templates and no config script, debconf runs an empty one.
            files.entry("config".into()).or_default();
        }
        Ok(())
    })?;
    Ok(files)
}

fn describe(files: &ControlFiles) -> anyhow::Result<(Package, Scripts)> {
    let control = String::from_utf8_lossy(files.get("control").context("it has no control file")?);
    // A field goes on in lines that start with a blank.
    let control = control.replace("\n ", " ").replace("\n\t", " ");
    let field = |wanted: &str| {
        let mut fields = control.lines().filter_map(|line| line.split_once(':'));
        let (_, value) = fields.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(value.trim()).filter(|value| !value.is_empty())
    };
    let required = |name| match field(name) {
        Some(value) if value.len() <= 200 && !value.contains('/') => Ok(value),
        _ => bail!("its control file has no valid {name}"),
    };
    let name = required("Package")?.to_ascii_lowercase();
    // dpkg drops a zero epoch from its database.
    let version = required("Version")?.trim_start_matches("0:");
    let source = field("Source").unwrap_or(&name);
    let (source_name, source_version) = source.split_once('(').unwrap_or((source, version));
    let package = Package {
        manager: Manager::Dpkg,
        version: version.into(),
        architecture: required("Architecture")?.into(),
        source_name: source_name.trim().into(),
        source_version: source_version.trim_matches([' ', ')']).into(),
        built_using: field("Built-Using").unwrap_or_default().into(),
        name,
    };
    let stem = dpkg::info_stem(&package, field("Multi-Arch").unwrap_or_default());
    let mut scripts = Scripts::default();
    for (name, content) in files.iter().filter(|(name, _)| *name != "control") {
        let path = Path::new(dpkg::DIRECTORY).join(format!("info/{stem}.{name}"));
        scripts
            .code
            .insert(path, (Digest::of(content), content.len() as u64));
        scripts.note_what_moves(&String::from_utf8_lossy(content));
    }
    Ok((package, scripts))
}

impl Scripts {
    fn note_what_moves(&mut self, script: &str) {
        self.move_directories |=
            script.contains("symlink_to_dir") || script.contains("dir_to_symlink");
        if script.contains("dpkg-divert") {
            let words =
                script.split(|next: char| next.is_whitespace() || "\"'=;()}".contains(next));
            let paths = words
                .filter(|word| word.starts_with('/'))
                .map(PathBuf::from);
            self.divert.get_or_insert_default().extend(paths.take(1000));
        }
    }
}

fn payload(mut payload: Payload, data: impl Read) -> anyhow::Result<Payload> {
    for_each_entry(data, |entry| {
        let path = payload.admit(&entry.path_bytes())?;
        match entry.header().entry_type() {
            EntryType::Regular => {
                payload.add_file(path, entry.header().mode()?, entry.size(), entry)?;
            }
            EntryType::Link => {
                let original = payload.admit(&entry.link_name_bytes().unwrap_or_default())?;
                payload.add_hard_link(path, &original);
            }
            EntryType::Symlink => {
                payload.add_symlink(path, &entry.link_name_bytes().unwrap_or_default());
            }
            EntryType::GNUSparse => bail!("it has a sparse member, which dpkg cannot unpack"),
            _ => {}
        }
        Ok(())
    })?;
    Ok(payload)
}
