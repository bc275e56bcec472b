//! Tells an interpreter's code from its data by how it is asked for, never by what it holds.

use crate::{mix, program::Language};

/// A path or an argument, taken a byte at a time.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Word {
    whole: u64,
    last_name: u64,
    /// The last eight bytes, the very last in the lowest.
    tail: u64,
    first: u64,
}

const fn packed(text: &[u8]) -> u64 {
    let (mut word, mut index) = (0, 0);
    while index < text.len() {
        word = word << 8 | text[index] as u64;
        index += 1;
    }
    word
}

macro_rules! ends_with {
    ($word:expr, $($suffix:literal)|+) => {
        $($word.tail << (64 - 8 * $suffix.len()) == const { packed($suffix) << (64 - 8 * $suffix.len()) })||+
    };
}

impl Word {
    /// A collision can only make data count as code.
    #[inline(always)]
    pub fn push(&mut self, byte: u8) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        if self.first == 0 {
            self.first = byte.into();
        }
        self.whole = mix(self.whole, byte.into(), ODD);
        self.last_name = match byte {
            b'/' => 0,
            _ => mix(self.last_name, byte.into(), ODD),
        };
        self.tail = self.tail << 8 | u64::from(byte);
    }

    /// Whether this argument leads to `path`. Interpreters put a directory before a relative one.
    #[inline(always)]
    fn names(&self, path: &Self) -> bool {
        if self.first == b'/'.into() {
            self.whole == path.whole
        } else {
            self.last_name == path.last_name
        }
    }

    /// Whether `language` imports files with this name.
    #[inline(always)]
    pub fn is_module_of(&self, language: Language) -> bool {
        let python = || ends_with!(self, b".py" | b".pyc" | b".pth" | b".pyz" | b".egg");
        let perl = || ends_with!(self, b".pl" | b".pm" | b".pmc" | b".ph");
        let java = || ends_with!(self, b".jar" | b".class" | b".java");
        match language {
            Language::Python => python(),
            Language::Perl => perl(),
            Language::Java => java(),
            Language::Loader => python() || perl() || java(),
            Language::Emulator => self.is_library(),
            Language::Sh | Language::Bash => false,
        }
    }

    /// Ends in `.so`, or in that and a version of up to three characters.
    #[inline(always)]
    fn is_library(&self) -> bool {
        let has_version =
            |length: u64| (self.tail >> (8 * length)) as u32 == const { packed(b".so.") as u32 };
        ends_with!(self, b".so") || has_version(1) || has_version(2) || has_version(3)
    }

    /// Python's cache of a module, which it does without if it must.
    #[inline(always)]
    pub fn is_bytecode(&self) -> bool {
        ends_with!(self, b".pyc")
    }
}

mod state {
    /// In a word that means nothing to us, such as the interpreter's own name.
    pub const IGNORED: u32 = 0;
    pub const BETWEEN: u32 = 1;
    pub const ONE_DASH: u32 = 2;
    pub const TWO_DASHES: u32 = 3;
    pub const LETTERS: u32 = 4;
    /// After an option whose value is the rest of the word, or else the next word.
    pub const VALUE: u32 = 5;
    /// In an option whose value is the next word.
    pub const BEFORE_VALUE: u32 = 6;
    pub const SCRIPT: u32 = 7;
    /// In a word of java's, which may be `-jar`.
    pub const JAVA: u32 = 8;
    /// In a word of an emulator's, which is an option or else the program.
    pub const EMULATOR: u32 = 9;
}

/// Looks for one path in the place of the script on a command line.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Search {
    pub path: Word,
    word: Word,
    state: u32,
    pub found: u32,
}

impl Search {
    /// Takes the next byte of the NUL-terminated arguments. Says whether more can matter.
    #[inline(always)]
    pub fn take(&mut self, language: Language, byte: u8) -> bool {
        use state::*;
        let is_shell = matches!(language, Language::Sh | Language::Bash);
        self.state = match (self.state, byte) {
            (SCRIPT, 0) => {
                self.found = self.word.names(&self.path).into();
                self.word = Word::default();
                return self.found == 0 && language == Language::Loader;
            }
            (JAVA, 0) => {
                let is_jar = self.word.tail == const { packed(b"-jar") };
                self.word = Word::default();
                if is_jar { SCRIPT } else { JAVA }
            }
            (EMULATOR, 0) => {
                let word = core::mem::take(&mut self.word);
                if word.first != b'-'.into() {
                    self.found = word.names(&self.path).into();
                    return false;
                } else if word.tail == const { packed(b"--") } {
                    SCRIPT
                } else if ends_with!(
                    word,
                    b"-strace" | b"glestep" | b"-per-tb" | b"perfmap" | b"jitdump"
                ) {
                    EMULATOR
                } else {
                    // Every other option has a value.
                    IGNORED
                }
            }
            (SCRIPT | JAVA | EMULATOR, _) => {
                self.word.push(byte);
                self.state
            }
            (IGNORED, 0) if language == Language::Java => JAVA,
            (IGNORED, 0) if language == Language::Emulator => EMULATOR,
            (IGNORED, 0) if language == Language::Loader => SCRIPT,
            (IGNORED | LETTERS, 0) => BETWEEN,
            (VALUE | BEFORE_VALUE, 0) => IGNORED,
            (IGNORED | VALUE, _) => IGNORED,
            (BEFORE_VALUE, _) => BEFORE_VALUE,
            (BETWEEN, b'-') => ONE_DASH,
            (BETWEEN, b'+') if is_shell => LETTERS,
            (BETWEEN | ONE_DASH, 0) => return false,
            (BETWEEN, _) => {
                self.word.push(byte);
                SCRIPT
            }
            (ONE_DASH, b'-') => TWO_DASHES,
            (TWO_DASHES, 0) => SCRIPT,
            // Python's only long option that does not exit at once takes a value.
            (TWO_DASHES, _) if language == Language::Python => BEFORE_VALUE,
            (TWO_DASHES, _) => IGNORED,
            _ => match (language, byte) {
                (Language::Python, b'c' | b'm') | (Language::Perl, b'e' | b'E') => return false,
                (_, b'c' | b's') if is_shell => return false,
                (Language::Python, b'W' | b'X') | (Language::Perl, b'I') => VALUE,
                (_, b'o') if is_shell => BEFORE_VALUE,
                (Language::Perl, b'C' | b'D' | b'F' | b'M' | b'i' | b'm' | b'x' | b':') => IGNORED,
                _ => LETTERS,
            },
        };
        true
    }
}

/// Finds, as busybox does, which of its programs a command line asks for.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Applet {
    /// The first seven bytes of the last name so far.
    name: u64,
}

impl Applet {
    /// Takes the next byte of the NUL-terminated arguments. Says whether more can matter.
    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> bool {
        match byte {
            0 if self.name != const { packed(b"busybox") } => return false,
            0 | b'/' => self.name = 0,
            // As a login shell has it.
            b'-' if self.name == 0 => {}
            _ if self.name >> 48 == 0 => self.name = self.name << 8 | u64::from(byte),
            _ => {}
        }
        true
    }

    #[inline(always)]
    pub fn is_a_shell(&self) -> bool {
        self.name == const { packed(b"sh") }
            || self.name == const { packed(b"ash") }
            || self.name == const { packed(b"bash") }
            || self.name == const { packed(b"hush") }
    }
}

/// Whether a shell that reads `count` bytes of a file of `size` through `descriptor` is reading
/// commands. Redirections hand data to other programs, or to `read`.
#[inline(always)]
pub fn reads_commands(language: Language, descriptor: u32, count: u64, size: u64) -> bool {
    /// dash keeps the lower ones for redirections.
    const FIRST_OWN: u32 = 10;
    /// What bash reads of a script to see that it is text. A sourced file it reads whole.
    const SAMPLE: u64 = 80;
    let as_sh = descriptor >= FIRST_OWN;
    let as_bash = descriptor != 0 && (count == SAMPLE || count == size);
    match language {
        Language::Sh => as_sh,
        Language::Bash => as_bash,
        Language::Loader => as_sh || as_bash,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::{Language::*, *};

    fn word(text: &str) -> Word {
        let mut word = Word::default();
        text.bytes().for_each(|byte| word.push(byte));
        word
    }

    fn is_script(language: Language, command: &str, path: &str) -> bool {
        let mut search = Search {
            path: word(path),
            ..Search::default()
        };
        let arguments = command.replace(' ', "\0") + "\0";
        let _ = arguments.bytes().all(|byte| search.take(language, byte));
        search.found != 0
    }

    #[test]
    fn finds_the_script_among_options_and_data() {
        for (language, command) in [
            (Python, "python3 x data"),
            (Python, "python3 -uW data -Xc ./x data"),
            (Python, "python3 --check-hash-based-pycs data -- x data"),
            (Perl, "perl -I data -wMfeature -i.e x data"),
            (Sh, "sh -eo data +x /tmp/x data"),
            (Java, "java -cp data -Xmx1g -jar x data"),
            (Loader, "ld.so /usr/bin/python3 -u x"),
            (Emulator, "qemu-arm -L data -strace -E data x data"),
            (Emulator, "qemu-arm -one-insn-per-tb -- x data"),
        ] {
            assert!(is_script(language, command, "/tmp/x"), "{command}");
            assert!(!is_script(language, command, "data"), "{command}");
        }
    }

    #[test]
    fn inline_code_leaves_every_argument_data() {
        for (language, command) in [
            (Python, "python3 -m json.tool x"),
            (Python, "python3 -uc pass x"),
            (Python, "python3 - x"),
            (Perl, "perl -lne print x"),
            (Sh, "sh -ec true x"),
            (Java, "java Main x"),
        ] {
            assert!(!is_script(language, command, "x"), "{command}");
        }
        assert!(!is_script(Python, "python3 /usr/bin/x", "/etc/default/x"));
    }

    #[test]
    fn busybox_is_a_shell_under_a_shells_name() {
        let is_a_shell = |command: &str| {
            let mut applet = Applet::default();
            let arguments = command.replace(' ', "\0") + "\0";
            let _ = arguments.bytes().all(|byte| applet.take(byte));
            applet.is_a_shell()
        };
        for command in [
            "/bin/sh x",
            "-ash",
            "busybox sh x",
            "busybox.old busybox /ash",
        ] {
            assert!(is_a_shell(command), "{command}");
        }
        for command in ["cat sh", "sha1sum x", "busybox cat sh", "busybox", "/sh/vi"] {
            assert!(!is_a_shell(command), "{command}");
        }
    }

    #[test]
    fn a_suffix_is_code_to_its_own_language() {
        assert!(word("/a/b.py").is_module_of(Python) && word("B.class").is_module_of(Java));
        assert!(!word("/a/b.py").is_module_of(Perl) && !word("happy").is_module_of(Python));
        assert!(word("a.so").is_module_of(Emulator) && word("a.so.1.0").is_module_of(Emulator));
        assert!(!word("/etc/ld.so.cache").is_module_of(Emulator));
    }
}
