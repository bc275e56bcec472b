//! What GNU `sha256sum` writes: plain, `--binary`, `--tag` and `--zero`.

use std::{env, ffi::OsStr, io::Write, os::unix::ffi::OsStrExt, path::Path};

use super::{
    List, MALFORMED, NOT_A_FILE, OTHER_ALGORITHM, Parsed, first_word, list::Records, parse_digest,
};

pub(super) fn read(text: &[u8], list: &mut List) -> anyhow::Result<()> {
    // As for `sha256sum --check`, names are relative to the working directory.
    let directory = env::current_dir()?;
    if text.ends_with(b"\0") {
        let entries = text
            .split(|&byte| byte == 0)
            .filter(|entry| !entry.is_empty());
        for (index, entry) in entries.enumerate() {
            let parsed = parse(list, entry, &directory);
            list.note(format_args!("entry {}", index + 1), parsed);
        }
    } else {
        list.each_line(text, |list, line| match line.strip_prefix(b"\\") {
            Some(escaped) => parse(list, &unescape(escaped).ok_or(MALFORMED)?, &directory),
            None => parse(list, line, &directory),
        });
    }
    Ok(())
}

fn parse(list: &mut List, entry: &[u8], directory: &Path) -> Parsed {
    let (first, rest) = first_word(entry)?;
    let (digest, name) = match (
        rest.strip_prefix(b"("),
        memchr::memmem::rfind(rest, b") = "),
    ) {
        (Some(_), Some(end)) if first == b"SHA256" => (rest[end + 4..].trim_ascii(), &rest[1..end]),
        (Some(_), Some(_)) if first.len() < 32 => return Err(OTHER_ALGORITHM),
        _ if matches!(rest.first(), Some(b' ' | b'*')) => (first, &rest[1..]),
        _ => (first, rest),
    };
    let digest = parse_digest(digest)?;
    if name == b"-" {
        return Err(NOT_A_FILE);
    }
    let path = directory.join(OsStr::from_bytes(name));
    if !name.starts_with(b"/") {
        list.relative.insert(path.as_path().into());
    }
    list.allow(path.as_os_str().as_bytes(), digest, None)
}

fn unescape(line: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    let mut bytes = line.iter();
    while let Some(&byte) = bytes.next() {
        plain.push(match byte {
            b'\\' => match bytes.next()? {
                b'\\' => b'\\',
                b'n' => b'\n',
                b'r' => b'\r',
                _ => return None,
            },
            _ => byte,
        });
    }
    Some(plain)
}

pub(super) fn write(records: Records<'_>, out: &mut dyn Write) -> anyhow::Result<()> {
    for record in records {
        let record = record?;
        let path = record.path.as_bytes();
        let name: Vec<_> = path
            .iter()
            .flat_map(|byte| match byte {
                b'\\' => br"\\",
                b'\n' => br"\n",
                b'\r' => br"\r",
                _ => std::slice::from_ref(byte),
            })
            .copied()
            .collect();
        let marker = if name == path { "" } else { "\\" };
        write!(out, "{marker}{}  ", record.sha256)?;
        out.write_all(&name)?;
        writeln!(out)?;
    }
    Ok(())
}
