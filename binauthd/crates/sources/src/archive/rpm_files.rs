//! The files that an .rpm's header lists. The payload of an rpm 6 package, or of one with a file over
//! 4 GiB, has only their numbers.

use std::collections::HashMap;

use rustix::fs::FileType;

use super::rpm_header::Header;

const SIZES: u32 = 1028;
const MODES: u32 = 1030;
const FLAGS: u32 = 1037;
const DEVICES: u32 = 1095;
const INODES: u32 = 1096;
const DIRECTORY_INDEXES: u32 = 1116;
const BASE_NAMES: u32 = 1117;
const DIRECTORY_NAMES: u32 = 1118;
const LONG_SIZES: u32 = 5008;
/// The flag of a file that a package owns and does not carry.
const GHOST: u64 = 1 << 6;

/// What a payload says, or leaves to the header, before each member's content.
pub(super) struct Member {
    pub(super) name: Vec<u8>,
    /// The same for all names of one file.
    pub(super) inode: u64,
    pub(super) mode: u32,
    pub(super) has_other_names: bool,
    /// Of the content that follows.
    pub(super) size: u64,
}

pub(super) struct Files<'a> {
    header: &'a Header,
    directories: Vec<&'a [u8]>,
    names: Vec<&'a [u8]>,
    /// The numbers of each regular file's first and last name.
    links: HashMap<u64, (usize, usize)>,
}

impl<'a> Files<'a> {
    /// A header may be far larger than the limit on a package's names allows.
    const MAX: usize = 1 << 20;

    pub(super) fn of(header: &'a Header) -> Self {
        let list = |tag| header.texts(tag).take(Self::MAX).collect();
        let mut files = Self {
            header,
            directories: list(DIRECTORY_NAMES),
            names: list(BASE_NAMES),
            links: HashMap::new(),
        };
        for index in 0..files.names.len() {
            if let Some(inode) = files.inode(index) {
                files.links.entry(inode).or_insert((index, index)).1 = index;
            }
        }
        files
    }

    /// Of a regular file that the package carries.
    fn inode(&self, index: usize) -> Option<u64> {
        let number = |tag| self.header.number_at(tag, index);
        let is_regular = FileType::from_raw_mode(number(MODES)? as u32) == FileType::RegularFile;
        let inode = number(INODES).filter(|&inode| inode > 0)?;
        (is_regular && number(FLAGS)? & GHOST == 0).then_some(number(DEVICES)? << 32 | inode)
    }

    pub(super) fn member(&self, index: usize) -> Option<Member> {
        let number = |tag| self.header.number_at(tag, index);
        let directory = self.directories.get(number(DIRECTORY_INDEXES)? as usize)?;
        let (mode, inode) = (number(MODES)? as u32, self.inode(index));
        let links = inode.and_then(|inode| self.links.get(&inode));
        let (first, last) = links.copied().unwrap_or((index, index));
        let size = match FileType::from_raw_mode(mode) {
            FileType::RegularFile | FileType::Symlink if index == last => {
                number(LONG_SIZES).or_else(|| number(SIZES))?
            }
            _ => 0,
        };
        Some(Member {
            name: [*directory, self.names.get(index)?].concat(),
            inode: inode.unwrap_or(u64::MAX),
            mode,
            has_other_names: first != last,
            size,
        })
    }
}
