//! The other files that running a file brings in: its interpreter, loader and libraries.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    ffi::{CStr, OsStr, OsString},
    fs::{self, File},
    io::Read,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use binauth_policy::RawPath;
use goblin::{
    container::Ctx,
    elf::{
        Dynamic, Elf, Header, ProgramHeader,
        dynamic::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_STRTAB},
        program_header::{PT_DYNAMIC, PT_INTERP, PT_LOAD},
    },
};
use serde::Serialize;

use crate::{inspect::open_regular, library_cache};

/// Far more files than any program loads.
const MAX_FILES: usize = 10_000;
/// The most that is read of any one table of an ELF file.
const MAX_TABLE_LEN: u64 = 1 << 20;
/// What the kernel reads of a `#!` line.
const SHEBANG_LEN: u64 = 256;
const DEFAULT_LIBRARY_PATH: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// One of the files asked about.
    File,
    Interpreter,
    Loader,
    Library,
}

#[derive(Debug)]
pub struct Dependency {
    /// With symbolic links resolved.
    pub path: PathBuf,
    pub role: Role,
}

/// `roots` and all that they need, each once. What cannot be found or read adds nothing.
pub fn closure(roots: impl IntoIterator<Item = PathBuf>) -> Vec<Dependency> {
    let libraries = library_cache::read();
    let mut queue: VecDeque<_> = roots
        .into_iter()
        .map(|path| (path, Role::File, vec![]))
        .collect();
    let (mut asked, mut seen, mut found) = (HashSet::new(), HashSet::new(), Vec::new());
    let mut machines = HashMap::new();
    while found.len() < MAX_FILES
        && let Some((path, role, inherited)) = queue.pop_front()
    {
        let fresh = asked
            .insert(path.clone())
            .then(|| fs::canonicalize(&path).ok())
            .flatten();
        let Some(path) = fresh.filter(|path| seen.insert(path.clone())) else {
            continue;
        };
        let file = open_regular(&path).ok();
        if let Some(object) = file.as_ref().and_then(Object::read) {
            let (search, passed_on) = object.search_path(&path, inherited);
            queue.extend(
                object
                    .loader
                    .iter()
                    .map(|loader| (loader.into(), Role::Loader, vec![])),
            );
            for name in &object.needed {
                let fits = |path: &PathBuf| {
                    *machines
                        .entry(path.clone())
                        .or_insert_with(|| machine_of(path))
                        == Some(object.machine)
                };
                let library = candidates(name, &search, &libraries).find(fits);
                queue.extend(library.map(|path| (path, Role::Library, passed_on.clone())));
            }
        } else if let Some(file) = file {
            queue.extend(
                interpreters(file)
                    .into_iter()
                    .map(|path| (path, Role::Interpreter, vec![])),
            );
        }
        found.push(Dependency { path, role });
    }
    found
}

/// Where the loader would look for `name`, in order.
fn candidates<'a>(
    name: &'a OsStr,
    search: &'a [PathBuf],
    cache: &'a HashMap<OsString, Vec<PathBuf>>,
) -> impl Iterator<Item = PathBuf> {
    search
        .iter()
        .map(move |directory| directory.join(name))
        .chain(cache.get(name).into_iter().flatten().cloned())
        .chain(DEFAULT_LIBRARY_PATH.map(|directory| Path::new(directory).join(name)))
}

/// The program that a `#!` line names and, if that is `env`, the one that it finds.
fn interpreters(file: File) -> Vec<PathBuf> {
    let mut head = Vec::new();
    let _ = file.take(SHEBANG_LEN).read_to_end(&mut head);
    let line = head
        .split(|&byte| byte == b'\n')
        .next()
        .and_then(|line| line.strip_prefix(b"#!"));
    let mut words = line
        .unwrap_or_default()
        .split(|byte| b" \t".contains(byte))
        .filter(|word| !word.is_empty());
    let Some(interpreter) = words
        .next()
        .map(|word| PathBuf::from(OsStr::from_bytes(word)))
    else {
        return vec![];
    };
    let command = words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='));
    let second = match command {
        Some(name) if interpreter.ends_with("env") => which(OsStr::from_bytes(name)),
        _ => None,
    };
    [interpreter].into_iter().chain(second).collect()
}

/// The program that a shell would run for `name`.
pub fn which(name: &OsStr) -> Option<PathBuf> {
    let search = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    std::env::split_paths(&search)
        .map(|directory| directory.join(name))
        .find(|path| {
            fs::metadata(path)
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        })
}

/// An ELF file's class and architecture, which its libraries must share.
type Machine = (u8, u16);

fn machine_of(path: &Path) -> Option<Machine> {
    Some(machine(&header(&open_regular(path).ok()?)?))
}

fn machine(header: &Header) -> Machine {
    (
        header.e_ident[goblin::elf::header::EI_CLASS],
        header.e_machine,
    )
}

fn header(file: &File) -> Option<Header> {
    Elf::parse_header(&read_at(file, 0, 64)?).ok()
}

/// Up to `length` bytes. Only the tables are read, as the file may be very large.
fn read_at(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length.min(MAX_TABLE_LEN) as usize];
    let count = file.read_at(&mut bytes, offset).ok()?;
    bytes.truncate(count);
    Some(bytes)
}

fn string_at(file: &File, offset: u64) -> Option<OsString> {
    let bytes = read_at(file, offset, RawPath::MAX_LEN as u64 + 1)?;
    Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes()).into())
}

/// What an ELF file asks of the loader.
struct Object {
    machine: Machine,
    loader: Option<OsString>,
    needed: Vec<OsString>,
    rpath: Vec<OsString>,
    runpath: Vec<OsString>,
}

impl Object {
    fn read(file: &File) -> Option<Self> {
        let header = header(file)?;
        let context = Ctx::new(header.container().ok()?, header.endianness().ok()?);
        let count = usize::from(header.e_phnum);
        let table = read_at(
            file,
            header.e_phoff,
            (count * ProgramHeader::size(context)) as u64,
        )?;
        let segments = ProgramHeader::parse(&table, 0, count, context).ok()?;
        let segment = |kind| segments.iter().find(|segment| segment.p_type == kind);
        let entries = segment(PT_DYNAMIC).and_then(|dynamic| {
            let bytes = read_at(file, dynamic.p_offset, dynamic.p_filesz)?;
            let whole = ProgramHeader {
                p_offset: 0,
                p_filesz: bytes.len() as u64,
                ..dynamic.clone()
            };
            Some(Dynamic::parse(&bytes, &[whole], context).ok()??.dyns)
        });
        let values = |tag| {
            entries
                .iter()
                .flatten()
                .filter(move |entry| entry.d_tag == tag)
                .map(|entry| entry.d_val)
        };
        let strings_offset = values(DT_STRTAB).next().and_then(|address| {
            segments
                .iter()
                .filter(|segment| segment.p_type == PT_LOAD)
                .find_map(|segment| {
                    let within = address
                        .checked_sub(segment.p_vaddr)
                        .filter(|&within| within < segment.p_filesz)?;
                    segment.p_offset.checked_add(within)
                })
        });
        let strings = |tag| {
            let string = |offset: u64| string_at(file, strings_offset?.checked_add(offset)?);
            values(tag).take(MAX_FILES).filter_map(string).collect()
        };
        Some(Self {
            machine: machine(&header),
            loader: segment(PT_INTERP).and_then(|segment| string_at(file, segment.p_offset)),
            needed: strings(DT_NEEDED),
            rpath: strings(DT_RPATH),
            runpath: strings(DT_RUNPATH),
        })
    }

    /// The directories to search for this object's libraries, and those that they inherit.
    fn search_path(&self, path: &Path, inherited: Vec<PathBuf>) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let expand = |lists: &[OsString]| {
            let directories = lists.iter().flat_map(std::env::split_paths);
            directories
                .map(|directory| {
                    let relative = ["$ORIGIN", "${ORIGIN}"]
                        .iter()
                        .find_map(|name| directory.strip_prefix(name).ok());
                    relative.map_or(directory.clone(), |rest| path.with_file_name(rest))
                })
                .collect::<Vec<_>>()
        };
        if self.runpath.is_empty() {
            let all = [expand(&self.rpath), inherited].concat();
            (all.clone(), all)
        } else {
            (expand(&self.runpath), inherited)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, process::Command};

    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    #[test]
    fn agrees_with_ldd() {
        let program = which("ls".as_ref()).unwrap();
        let listing =
            String::from_utf8(Command::new("ldd").arg(&program).output().unwrap().stdout).unwrap();
        let named = listing
            .split_whitespace()
            .filter(|word| word.starts_with('/'));
        let expected: BTreeSet<_> = named.map(|path| fs::canonicalize(path).unwrap()).collect();
        assert!(expected.len() >= 2, "{listing}");
        assert_eq!(
            closure([program])
                .into_iter()
                .skip(1)
                .map(|file| file.path)
                .collect::<BTreeSet<_>>(),
            expected
        );
    }

    #[test]
    fn follows_a_shebang_through_env() {
        let script = tempfile::NamedTempFile::new().unwrap();
        fs::write(&script, "#! /usr/bin/env -S A=1 sh -e\necho\n").unwrap();
        let found = closure([script.path().into()])
            .into_iter()
            .filter(|file| file.role == Role::Interpreter);
        let expected =
            ["env", "sh"].map(|name| which(name.as_ref()).unwrap().canonicalize().unwrap());
        assert_eq!(found.map(|file| file.path).collect::<Vec<_>>(), expected);
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_damaged_program_never_panics(damage in prop::collection::vec((0..900usize, any::<u8>()), 1..24)) {
            let mut bytes = fs::read("/bin/true").unwrap();
            for (index, byte) in damage {
                bytes[index] = byte;
            }
            let program = tempfile::NamedTempFile::new().unwrap();
            fs::write(&program, bytes).unwrap();
            prop_assert_eq!(closure([program.path().into()])[0].role, Role::File);
        }
    }
}
