//! Finds the installer itself among the words of the command. It may run without a record, since
//! root has named it.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use binauth_host::{classify::Kind, scan_file};

/// The program, if it is given by its path, and the script that is its first operand.
pub(super) fn named_files(command: &[OsString]) -> Vec<PathBuf> {
    let Some((program, arguments)) = command.split_first() else {
        return Vec::new();
    };
    let by_path = Some(program).filter(|program| program.as_bytes().contains(&b'/'));
    let script = first_operand(arguments).filter(|operand| is_script(operand));
    let files = by_path.into_iter().chain(script);
    files
        .flat_map(|file| Path::new(file).canonicalize())
        .collect()
}

/// There is none after `-c`, whose argument is a program's text even if it reads like a path.
fn first_operand(arguments: &[OsString]) -> Option<&OsString> {
    let is_option = |word: &&OsString| word.as_bytes().starts_with(b"-");
    let mut options = arguments.iter().take_while(is_option);
    let is_text_next =
        options.any(|word| !word.as_bytes().starts_with(b"--") && word.as_bytes().contains(&b'c'));
    let operand = arguments.iter().find(|word| !is_option(word));
    operand.filter(|_| !is_text_next)
}

fn is_script(path: &OsStr) -> bool {
    matches!(
        scan_file::kind_of(path.as_ref()),
        Ok(Some(Kind::Script | Kind::Interpreted))
    )
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_the_program_and_its_script_are_named() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        for name in ["setup.sh", "other.sh"] {
            fs::write(root.join(name), "#!/bin/sh\n").unwrap();
        }
        fs::copy("/bin/sh", root.join("program")).unwrap();
        for (command, expected) in [
            ("@setup.sh --prefix /opt", &["setup.sh"][..]),
            ("@program", &["program"]),
            ("sh @setup.sh @other.sh", &["setup.sh"]),
            ("bash -eu --norc @setup.sh", &["setup.sh"]),
            ("sh -c @setup.sh", &[]),
            ("sh -ec @setup.sh", &[]),
            ("env @program", &[]),
            ("make install @setup.sh", &[]),
            ("@absent", &[]),
        ] {
            let command = command.replace('@', &format!("{}/", root.display()));
            let words: Vec<_> = command.split(' ').map(OsString::from).collect();
            let expected: Vec<_> = expected.iter().map(|name| root.join(name)).collect();
            assert_eq!(named_files(&words), expected, "{command}");
        }
    }
}
