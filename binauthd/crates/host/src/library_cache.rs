//! `/etc/ld.so.cache`, where the loader looks up libraries.

use std::{
    collections::HashMap,
    ffi::{CStr, OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_LEN: usize = 48;
const ENTRY_LEN: usize = 24;

/// The paths of each library name, best first. Empty if the host has no cache.
pub(crate) fn read() -> HashMap<OsString, Vec<PathBuf>> {
    parse(&fs::read("/etc/ld.so.cache").unwrap_or_default()).unwrap_or_default()
}

fn parse(file: &[u8]) -> Option<HashMap<OsString, Vec<PathBuf>>> {
    // Older systems put a table in the previous format first.
    let cache = &file[file
        .windows(MAGIC.len())
        .position(|window| window == MAGIC)?..];
    let word =
        |offset: usize| Some(u32::from_ne_bytes(*cache.get(offset..)?.first_chunk()?) as usize);
    let string = |field| {
        let text = CStr::from_bytes_until_nul(cache.get(word(field)?..)?).ok()?;
        Some(OsStr::from_bytes(text.to_bytes()))
    };
    let mut libraries = HashMap::<_, Vec<_>>::new();
    for entry in (0..word(MAGIC.len())?).map(|index| HEADER_LEN + index * ENTRY_LEN) {
        libraries
            .entry(string(entry + 4)?.into())
            .or_default()
            .push(string(entry + 8)?.into());
    }
    Some(libraries)
}
