//! The backup format: JSON lines that do not depend on the host key. A header, one line per item,
//! the lines of the history, and a trailer whose digest shows that nothing was lost or changed by accident.

use std::io::{self, BufRead, Read, Write};

use binauth_policy::{Digest, Hasher, Item, text::json_line};
use serde::{Deserialize, Serialize};

use crate::{control::wire::MAX_LINE, history::Line};

/// Version 1 is the same without a history.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Header {
    binauth_backup: u32,
}

#[derive(Serialize, Deserialize)]
struct Trailer {
    items: usize,
    sha256: Digest,
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a binauth backup")]
    Foreign,
    #[error("it has format version {0}, and this binauth reads up to {VERSION}")]
    Version(u32),
    #[error("line {line} is damaged: {error}")]
    Line {
        line: usize,
        error: serde_json::Error,
    },
    #[error("it is cut short")]
    Truncated,
    #[error("it does not match its checksum: it was edited or damaged")]
    Altered,
}

pub fn write(mut out: impl Write, items: &[Item], history: &[Line]) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        json_line(&Header {
            binauth_backup: VERSION
        })?
    )?;
    let mut hasher = Hasher::new();
    for line in items
        .iter()
        .map(json_line)
        .chain(history.iter().map(json_line))
    {
        let line = line?;
        hasher.update(line.as_bytes());
        writeln!(out, "{line}")?;
    }
    writeln!(
        out,
        "{}",
        json_line(&Trailer {
            items: items.len() + history.len(),
            sha256: hasher.finish().0
        })?
    )?;
    out.flush()
}

pub fn read(mut input: impl BufRead) -> Result<(Vec<Item>, Vec<Line>), BackupError> {
    let (mut items, mut history) = (Vec::new(), Vec::new());
    let (mut hasher, mut trailer) = (Hasher::new(), None);
    let (mut buffer, mut has_header) = (Vec::new(), false);
    for line in 1.. {
        buffer.clear();
        if input
            .by_ref()
            .take(MAX_LINE)
            .read_until(b'\n', &mut buffer)?
            == 0
        {
            break;
        }
        let text = buffer
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&buffer)
            .trim_ascii();
        if text.is_empty() {
            continue;
        } else if !std::mem::replace(&mut has_header, true) {
            match serde_json::from_slice(text).map_err(|_| BackupError::Foreign)? {
                Header {
                    binauth_backup: 1..=VERSION,
                } => {}
                Header { binauth_backup } => return Err(BackupError::Version(binauth_backup)),
            }
        } else {
            let item = serde_json::from_slice(text).map(|item| items.push(item));
            match item.or_else(|error| {
                serde_json::from_slice(text)
                    .map(|line| history.push(line))
                    .or(Err(error))
            }) {
                Ok(()) => hasher.update(text),
                Err(error) => {
                    trailer = Some(
                        serde_json::from_slice::<Trailer>(text)
                            .map_err(|_| BackupError::Line { line, error })?,
                    )
                }
            }
        }
    }
    match trailer {
        Some(trailer)
            if (trailer.items, trailer.sha256)
                == (items.len() + history.len(), hasher.finish().0) =>
        {
            Ok((items, history))
        }
        Some(_) => Err(BackupError::Altered),
        None if has_header => Err(BackupError::Truncated),
        None => Err(BackupError::Foreign),
    }
}

#[cfg(test)]
mod tests {
    use binauth_policy::{Mode, ModeSetting, testing::record};

    use super::*;
    use crate::history::{Act, Actor, Entry, Step};

    fn sample() -> ((Vec<Item>, Vec<Line>), String) {
        let items = vec![
            Item::Record(record("/opt/a b\n", "A")),
            Item::Ban(Digest::of(b"B")),
            Item::Document {
                name: "name".into(),
                content: "two\nlines".into(),
            },
            Item::Mode(ModeSetting::lasting(Mode::Enforce)),
        ];
        let mut bytes = Vec::new();
        let entry = Entry::new(
            7,
            Default::default(),
            Act::Edit,
            Actor::daemon(),
            &Default::default(),
        );
        let history = vec![
            Line::Change {
                entry,
                verified: true,
            },
            Line::Step(Step::Added(items[0].clone())),
        ];
        write(&mut bytes, &items, &history).unwrap();
        ((items, history), String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn reads_back_however_it_was_saved() {
        let (items, text) = sample();
        for saved in [
            text.clone(),
            format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")),
            text.trim_end().into(),
        ] {
            assert_eq!(read(saved.as_bytes()).unwrap(), items);
        }
    }

    #[test]
    fn refuses_any_truncation_or_edit() {
        let (_, text) = sample();
        for length in 0..text.len() - 1 {
            assert!(read(&text.as_bytes()[..length]).is_err(), "{length}");
        }
        assert!(matches!(
            read(text.replace("/opt", "/tmp").as_bytes()),
            Err(BackupError::Altered)
        ));
        assert!(matches!(
            read(text.replace("backup\":2", "backup\":3").as_bytes()),
            Err(BackupError::Version(3))
        ));
    }
}
