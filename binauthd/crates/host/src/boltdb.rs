//! Looks one value up in a bolt database, such as containerd's, without its owner's lock. Pages
//! are copied on write, so a look-up that races with two commits at worst finds nothing.

use std::{fs::File, os::unix::fs::FileExt};

const MAGIC: u32 = 0xed0c_daed;
/// The length of a page's header, of an element, and of a bucket's header.
const UNIT: usize = 16;
const MAX_PAGE: usize = 4 << 20;
const MAX_DEPTH: usize = 16;

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_ne_bytes(field(bytes, at)?) as usize)
}

fn long(bytes: &[u8], at: usize) -> Option<u64> {
    field(bytes, at).map(u64::from_ne_bytes)
}

fn read(file: &File, offset: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(length).filter(|length| *length <= MAX_PAGE)?];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
}

/// The value of the last of `keys`, in the nested buckets that the others name.
pub(crate) fn get(file: &File, keys: &[&str]) -> Option<Vec<u8>> {
    let meta =
        |offset| read(file, offset, 80).filter(|meta| word(meta, 16) == Some(MAGIC as usize));
    let first = meta(0)?;
    let page_size = word(&first, 24)?;
    let metas = [first, meta(page_size as u64)?];
    let newest = metas.iter().max_by_key(|meta| long(meta, 64))?;
    let database = Database { file, page_size };
    keys.iter()
        .try_fold(newest[32..48].to_vec(), |bucket, key| {
            database.find(&bucket, key.as_bytes())
        })
}

struct Database<'a> {
    file: &'a File,
    page_size: usize,
}

impl Database<'_> {
    fn page(&self, number: u64) -> Option<Vec<u8>> {
        let offset = number.checked_mul(self.page_size as u64)?;
        let overflow = word(&read(self.file, offset, UNIT)?, 12)?;
        read(self.file, offset, self.page_size.checked_mul(overflow + 1)?)
    }

    fn find(&self, bucket: &[u8], wanted: &[u8]) -> Option<Vec<u8>> {
        const BRANCH: u16 = 1;
        let mut page = match long(bucket, 0)? {
            // A small bucket holds its only page itself.
            0 => bucket.get(UNIT..)?.to_vec(),
            root => self.page(root)?,
        };
        for _ in 0..MAX_DEPTH {
            let count = usize::from(u16::from_ne_bytes(field(&page, 10)?));
            let mut elements = (1..=count).filter_map(|index| page.get(index * UNIT..));
            if u16::from_ne_bytes(field(&page, 8)?) != BRANCH {
                return elements.find_map(|element| {
                    let pair = element.get(word(element, 4)?..)?;
                    let (key, rest) = pair.split_at_checked(word(element, 8)?)?;
                    (key == wanted)
                        .then_some(rest.get(..word(element, 12)?)?)
                        .map(Vec::from)
                });
            }
            let child = elements.rev().find_map(|element| {
                let first_key = element.get(word(element, 0)?..)?.get(..word(element, 4)?)?;
                if first_key <= wanted {
                    long(element, 8)
                } else {
                    None
                }
            });
            page = self.page(child?)?;
        }
        None
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;
    use test_support::seeded;

    fn page(flags: u16, element: [u32; 4], data: &[u8]) -> Vec<u8> {
        let header = [0, 0, 0, 0, flags, 1, 0, 0];
        [
            bytemuck::bytes_of(&header),
            bytemuck::bytes_of(&element),
            data,
        ]
        .concat()
    }

    /// Two meta pages, a branch, and a leaf whose buckets are inline.
    pub fn database(keys: &[&str], value: &str) -> Vec<u8> {
        let bucket = keys.iter().rev().fold(Vec::from(value), |value, key| {
            let element = [0, 16, key.len() as u32, value.len() as u32];
            [
                vec![0; UNIT],
                page(2, element, &[key.as_bytes(), &value].concat()),
            ]
            .concat()
        });
        let meta = |root, transaction| {
            let words = [MAGIC, 2, 512, 0, root, 0, 0, 0, 0, 0, 0, 0, transaction];
            [&[0; UNIT], bytemuck::bytes_of(&words)].concat()
        };
        let branch = page(1, [16, keys[0].len() as u32, 3, 0], keys[0].as_bytes());
        let pages = [meta(9, 1), meta(2, 2), branch, bucket[UNIT..].to_vec()];
        let padded = |page: Vec<u8>| page.into_iter().chain([0; 512]).take(512);
        pages.into_iter().flat_map(padded).collect()
    }

    fn look_up(bytes: &[u8], keys: &[&str]) -> Option<Vec<u8>> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        get(&file, keys)
    }

    #[test]
    fn finds_a_nested_value_in_the_newest_transaction() {
        let bytes = database(&["v1", "a"], "value");
        assert_eq!(look_up(&bytes, &["v1", "a"]).unwrap(), b"value");
        assert_eq!(look_up(&bytes, &["v1", "b"]), None);
        assert_eq!(look_up(&bytes[..1500], &["v1", "a"]), None);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn damage_never_panics(page in 0..4usize, at in 0..90usize, byte: u8) {
            let mut bytes = database(&["v1", "a"], "value");
            bytes[page * 512 + at] = byte;
            prop_assert_eq!(look_up(&bytes, &["v1", "absent"]), None);
        }
    }
}
