//! Reads OSV records from files, directories and zip archives, one at a time.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use anyhow::{bail, ensure};
use binauth_policy::software::advisory::Advisory;
use serde::Deserialize;
use serde_json::{Deserializer, value::RawValue};
use walkdir::WalkDir;

use crate::{
    Skipped,
    text_file::{read_text, without_comments},
};

const MAX_DOCUMENT: u64 = 64 << 20;
const JSON: [&str; 3] = ["json", "jsonl", "ndjson"];
const ARCHIVES: [&str; 7] = ["zip", "gz", "tgz", "xz", "zst", "bz2", "tar"];

/// Visits every record, and returns the files that hold none or a malformed one.
pub fn read(paths: &[PathBuf], visit: &mut dyn FnMut(Advisory)) -> anyhow::Result<Vec<Skipped>> {
    let mut reader = Reader {
        visit,
        skipped: Vec::new(),
    };
    for path in paths {
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let entry = entry?;
            let is_wanted = entry.depth() == 0
                || has_suffix(entry.path(), &JSON)
                || has_suffix(entry.path(), &ARCHIVES);
            if is_wanted && !entry.file_type().is_dir() {
                let result = reader.file(entry.path());
                reader.note(entry.path(), result);
            }
        }
    }
    Ok(reader.skipped)
}

fn has_suffix(path: &Path, suffixes: &[&str]) -> bool {
    (path.extension()).is_some_and(|actual| {
        suffixes
            .iter()
            .any(|suffix| actual.eq_ignore_ascii_case(suffix))
    })
}

struct Reader<'a> {
    visit: &'a mut dyn FnMut(Advisory),
    skipped: Vec<Skipped>,
}

/// What OSV's query API answers.
#[derive(Deserialize)]
struct Answer {
    vulns: Vec<Advisory>,
}

impl Reader<'_> {
    fn note(&mut self, path: &Path, result: anyhow::Result<()>) {
        (self.skipped).extend(
            result
                .err()
                .map(|error| Skipped::new(path, format!("{error:#}"))),
        );
    }

    fn file(&mut self, path: &Path) -> anyhow::Result<()> {
        let mut file = BufReader::new(File::open(path)?);
        if !file.fill_buf()?.starts_with(b"PK") {
            ensure!(
                !has_suffix(path, &ARCHIVES),
                "of archives, only zip is read"
            );
            return self.document(read_text(file, MAX_DOCUMENT)?);
        }
        let mut archive = zip::ZipArchive::new(file)?;
        for index in 0..archive.len() {
            let member = archive.by_index(index)?;
            let name = path.join(&*String::from_utf8_lossy(member.name_raw()));
            if has_suffix(&name, &JSON) {
                let result = read_text(member, MAX_DOCUMENT).and_then(|text| self.document(text));
                self.note(&name, result);
            }
        }
        Ok(())
    }

    /// One record, several in a row, an array of them, or an answer of the API.
    fn document(&mut self, text: Vec<u8>) -> anyhow::Result<()> {
        let text = without_comments(text);
        if text.trim_ascii().is_empty() {
            bail!("it is empty");
        }
        for value in Deserializer::from_slice(&text).into_iter::<&RawValue>() {
            let json = value?.get();
            let advisories = match json.starts_with('[') {
                true => serde_json::from_str(json),
                false => serde_json::from_str(json)
                    .map(|one| vec![one])
                    .or_else(|error| {
                        serde_json::from_str(json)
                            .map(|Answer { vulns }| vulns)
                            .map_err(|_| error)
                    }),
            };
            match advisories {
                Ok(advisories) => advisories.into_iter().for_each(&mut *self.visit),
                Err(error) => bail!("not an OSV record: {error}"),
            }
        }
        Ok(())
    }
}
