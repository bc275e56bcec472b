//! Keeps users' text from acting on terminals and logs.

use std::{
    ffi::OsStr,
    fmt::{self, Write},
    io,
};

use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};

/// Shows any bytes on one line, reversibly: controls, backslashes and invalid UTF-8 are escaped.
pub struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character == '\\' || is_disruptive(character) {
                    write!(out, "{}", character.escape_default())?;
                } else {
                    out.write_char(character)?;
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// Controls, line separators and the marks that reorder displayed text.
fn is_disruptive(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes a finished message safe to print. Line breaks stay, and so do earlier escapes.
pub fn printable(message: &str) -> String {
    replace_disruptive(message, |character| match character {
        '\n' => "\n".into(),
        _ => character.escape_default().to_string(),
    })
}

/// One line of JSON. Also escapes the controls that JSON allows raw.
pub fn json_line(value: &impl Serialize) -> serde_json::Result<String> {
    let mut json = Vec::with_capacity(256);
    value.serialize(&mut Serializer::with_formatter(&mut json, Harmless))?;
    String::from_utf8(json).map_err(serde::ser::Error::custom)
}

/// The same with its line break, for a value that is too large to hold as text.
pub fn write_json_line(mut out: impl io::Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut Serializer::with_formatter(&mut out, Harmless))?;
    writeln!(out)
}

struct Harmless;

impl Formatter for Harmless {
    fn write_string_fragment<W>(&mut self, out: &mut W, text: &str) -> io::Result<()>
    where
        W: io::Write + ?Sized,
    {
        let escape = |character| format!("\\u{:04x}", u32::from(character));
        out.write_all(replace_disruptive(text, escape).as_bytes())
    }

    fn write_raw_fragment<W>(&mut self, out: &mut W, json: &str) -> io::Result<()>
    where
        W: io::Write + ?Sized,
    {
        self.write_string_fragment(out, json)
    }
}

/// A JSON array whose elements are made as it is written.
pub struct Sequence<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Sequence<F> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

fn replace_disruptive(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_disruptive(character) {
            safe.push_str(&escape(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Quotes bytes as one shell word, for commands that we suggest.
pub fn shell_word(bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+:@,=".contains(byte);
    if !bytes.is_empty() && bytes.iter().all(is_plain) {
        bytes.escape_ascii().to_string()
    } else {
        format!("$'{}'", bytes.escape_ascii())
    }
}

/// `a, b, c, d, e and 2 more`.
pub fn some_of(items: &[impl fmt::Display]) -> String {
    const MAX_NAMED: usize = 5;
    let named: Vec<_> = items
        .iter()
        .take(MAX_NAMED)
        .map(ToString::to_string)
        .collect();
    match items.len() - named.len() {
        0 => named.join(", "),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}

/// A name that a user gave, in quotation marks.
pub fn quoted(name: impl AsRef<OsStr>) -> String {
    format!("\"{}\"", Escaped(name.as_ref().as_encoded_bytes()))
}

/// `1 record`, `2 records`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    #[test]
    fn escapes_only_what_could_mislead() {
        let shown = Escaped(b"/a b\n\\\xff\x1b\xc3\xa9").to_string();
        assert_eq!(shown, r"/a b\n\\\xff\u{1b}é");
    }

    #[test]
    fn quotes_shell_words() {
        assert_eq!(shell_word(b"/usr/bin/g++"), "/usr/bin/g++");
        assert_eq!(shell_word(b"/a b'$(x)\n"), r"$'/a b\'$(x)\n'");
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn json_keeps_text_and_holds_no_controls(characters: Vec<char>) {
            let text = characters.into_iter().collect::<String>() + "\u{9b}\u{7f}\u{2028}\u{202e}\u{2066}";
            let line = json_line(&text).unwrap();
            prop_assert!(line.ends_with(r#"\u009b\u007f\u2028\u202e\u2066""#));
            prop_assert!(!line.contains(char::is_control));
            prop_assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
        }
    }
}
