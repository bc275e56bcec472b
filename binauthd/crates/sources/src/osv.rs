//! Reads OSV records from files, directories and zip archives, one at a time.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use anyhow::{anyhow, bail, ensure};
use binauth_host::{
    child::{self, Child, Parent},
    confine,
};
use binauth_policy::software::advisory::Advisory;
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, value::RawValue};
use walkdir::WalkDir;

use crate::{
    Skipped,
    text_file::{read_text, without_comments},
};

const MAX_DOCUMENT: u64 = 64 << 20;
/// Room for a member's name, as JSON.
const MAX_NAME: u64 = 1 << 20;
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

/// What the child that unpacks a zip archive sends, each with its fault if it has one.
#[derive(Serialize, Deserialize)]
enum Unzipped {
    /// Comes with its text.
    Member(String, Option<String>),
    End(Option<String>),
}

/// The child's part: sends the JSON members of the archive on standard input.
pub fn serve_unzip() -> io::Result<()> {
    let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    confine::to_open_files()?;
    let send_members = || {
        let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
        for index in 0..archive.len() {
            let member = archive.by_index(index)?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            if has_suffix(name.as_ref(), &JSON) {
                match read_text(member, MAX_DOCUMENT) {
                    Ok(text) => child::send(&Unzipped::Member(name, None), &text)?,
                    Err(error) => {
                        child::send(&Unzipped::Member(name, Some(child::describe(error))), &[])?
                    }
                }
            }
        }
        anyhow::Ok(())
    };
    child::send(
        &Unzipped::End(send_members().err().map(child::describe)),
        &[],
    )
}

fn has_suffix(path: &Path, suffixes: &[&str]) -> bool {
    path.extension().is_some_and(|actual| {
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
        self.skipped.extend(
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
        let mut child = Child::spawn(Parent::Cli.command("unzip"), file.into_inner(), None)?;
        loop {
            match child.receive(MAX_DOCUMENT + MAX_NAME)? {
                (Unzipped::Member(name, fault), text) => {
                    let result =
                        fault.map_or_else(|| self.document(text), |fault| Err(anyhow!(fault)));
                    self.note(&path.join(name), result);
                }
                (Unzipped::End(fault), _) => {
                    return fault.map_or(Ok(()), |fault| Err(anyhow!(fault)));
                }
            }
        }
    }

    /// One record, several in a row, an array of them, or an answer of the API.
    fn document(&mut self, text: Vec<u8>) -> anyhow::Result<()> {
        let text = without_comments(text);
        if text.trim_ascii().is_empty() {
            bail!("it is empty");
        }
        for value in Deserializer::from_slice(&text).into_iter::<&RawValue>() {
            let json = value?.get();
            let advisories = if json.starts_with('[') {
                serde_json::from_str(json)
            } else {
                serde_json::from_str(json)
                    .map(|one| vec![one])
                    .or_else(|error| {
                        serde_json::from_str(json)
                            .map(|Answer { vulns }| vulns)
                            .map_err(|_| error)
                    })
            };
            match advisories {
                Ok(advisories) => advisories.into_iter().for_each(&mut *self.visit),
                Err(error) => bail!("not an OSV record: {error}"),
            }
        }
        Ok(())
    }
}
