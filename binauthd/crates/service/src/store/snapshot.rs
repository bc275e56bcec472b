//! The snapshot: a header, a frame that holds the whole policy, and a frame for each later change.
//!
//! A frame is its serial, its entries (`+` or `-`, a 32-bit length, an item), a `.`, and an HMAC of
//! all that and of the previous frame's HMAC.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use binauth_host::files;
use binauth_policy::{Delta, Item, Policy};
use rustix::{
    fs::{FallocateFlags, fallocate},
    io::Errno,
};

use super::{
    Fault,
    codec::{Decoder, encode},
    key::{Key, Mac, Purpose, Signer},
};

const MAGIC: &[u8; 8] = b"binauth\0";
const HEADER_LEN: u64 = 12;
/// Allocated beyond the file's end. It is room for revoking some thousands of records.
const RESERVE: u64 = 1 << 20;

/// A point between two frames.
#[derive(Clone, Copy, Debug)]
struct Position {
    offset: u64,
    previous: Mac,
}

impl Position {
    /// The header is chained in, so the version cannot be changed unnoticed.
    fn start(key: &Key) -> Self {
        Self {
            offset: HEADER_LEN,
            previous: key.mac(Purpose::Frame, &header()),
        }
    }
}

fn header() -> Vec<u8> {
    [&MAGIC[..], &super::FORMAT_VERSION.to_le_bytes()].concat()
}

/// What follows the last good frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tail {
    Clean,
    /// The start of a frame, as a power cut leaves it.
    Torn,
    Damaged,
}

#[derive(Debug)]
pub(super) struct Snapshot {
    path: PathBuf,
    base_end: u64,
    end: Position,
}

impl Snapshot {
    pub(super) fn write(path: &Path, key: &Key, policy: &Policy) -> io::Result<Self> {
        let end = files::replace(path, |file| {
            file.write_all(&header())?;
            let entries = policy.items.iter().map(|item| (b'+', item));
            write_frame(file, key, Position::start(key), policy.serial, entries)
        })?;
        Ok(Self {
            path: path.into(),
            base_end: end.offset,
            end,
        })
    }

    pub(super) fn read(path: &Path, key: &Key) -> Result<(Self, Policy, Tail), Fault> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut file = BufReader::with_capacity(1 << 16, file);
        if read_array(&mut file)? != *MAGIC {
            return Err(Fault::Altered);
        }
        Fault::check_version(u32::from_le_bytes(read_array(&mut file)?))?;
        let mut decoder = Decoder::default();
        let (serial, base, end) = read_frame(&mut file, key, Position::start(key), &mut decoder)?;
        let mut policy = Policy {
            serial,
            items: base.added,
        };
        let mut snapshot = Self {
            path: path.into(),
            base_end: end.offset,
            end,
        };
        let tail = loop {
            if snapshot.end.offset >= length {
                break Tail::Clean;
            }
            match read_frame(&mut file, key, snapshot.end, &mut decoder) {
                Ok((_, delta, end)) => {
                    policy.absorb(delta);
                    snapshot.end = end;
                }
                Err(Fault::Io(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    break Tail::Torn;
                }
                Err(_) => break Tail::Damaged,
            }
        };
        Ok((snapshot, policy, tail))
    }

    /// Appends durably, or leaves the file as it was.
    pub(super) fn append(&mut self, key: &Key, serial: u64, delta: &Delta) -> io::Result<()> {
        let attempt = || {
            let mut writer = BufWriter::with_capacity(1 << 16, self.cut_tail()?);
            let removed = delta.removed.iter().map(|item| (b'-', item));
            let added = delta.added.iter().map(|item| (b'+', item));
            let end = write_frame(&mut writer, key, self.end, serial, removed.chain(added))?;
            writer.into_inner()?.sync_data()?;
            io::Result::Ok(end)
        };
        self.end =
            attempt().inspect_err(|_| drop(self.cut_tail().and_then(|file| file.sync_data())))?;
        Ok(())
    }

    /// Sets space aside for later frames. Fails only if the disk is too full for that.
    pub(super) fn reserve(&self, first_frame_len: u64) -> io::Result<()> {
        let file = File::options().write(true).open(&self.path)?;
        match fallocate(
            file,
            FallocateFlags::KEEP_SIZE,
            self.end.offset,
            first_frame_len + RESERVE,
        ) {
            Err(error @ (Errno::NOSPC | Errno::DQUOT)) => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Opens the file at the end of the last good frame, dropping whatever follows.
    pub(super) fn cut_tail(&self) -> io::Result<File> {
        let mut file = File::options().write(true).open(&self.path)?;
        if file.metadata()?.len() < self.end.offset {
            return Err(io::Error::other(
                "it was shortened while binauthd ran; restart binauthd",
            ));
        }
        // Even a cut at the present length would give the reserve back.
        if file.metadata()?.len() > self.end.offset {
            file.set_len(self.end.offset)?;
        }
        file.seek(SeekFrom::End(0))?;
        Ok(file)
    }

    /// Rewriting only once the changes outweigh the base keeps the cost in proportion to them.
    pub(super) fn wants_compaction(&self) -> bool {
        self.end.offset - self.base_end > self.base_end.max(1 << 20)
    }
}

/// Passes bytes through while signing and counting them.
struct Signed<T> {
    stream: T,
    signer: Signer,
    offset: u64,
}

impl<T> Signed<T> {
    fn new(stream: T, key: &Key, at: Position) -> Self {
        let mut signer = key.signer(Purpose::Frame);
        signer.update(&at.previous);
        Self {
            stream,
            signer,
            offset: at.offset,
        }
    }

    fn pass(&mut self, bytes: &[u8]) {
        self.signer.update(bytes);
        self.offset += bytes.len() as u64;
    }

    /// The stream, and the position after the HMAC that belongs next in it.
    fn finish(self) -> (T, Position) {
        let offset = self.offset + size_of::<Mac>() as u64;
        (
            self.stream,
            Position {
                offset,
                previous: self.signer.finish(),
            },
        )
    }
}

impl<T: Read> Read for Signed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.pass(&buffer[..count]);
        Ok(count)
    }
}

impl<T: Write> Signed<T> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.pass(bytes);
        self.stream.write_all(bytes)
    }
}

fn write_frame<'a>(
    file: impl Write,
    key: &Key,
    at: Position,
    serial: u64,
    entries: impl Iterator<Item = (u8, &'a Item)>,
) -> io::Result<Position> {
    let mut frame = Signed::new(file, key, at);
    frame.put(&serial.to_le_bytes())?;
    for (sign, item) in entries {
        let bytes = encode(item);
        frame.put(&[sign])?;
        frame.put(&(bytes.len() as u32).to_le_bytes())?;
        frame.put(&bytes)?;
    }
    frame.put(b".")?;
    let (mut file, end) = frame.finish();
    file.write_all(&end.previous)?;
    Ok(end)
}

fn read_frame(
    file: impl Read,
    key: &Key,
    at: Position,
    decoder: &mut Decoder,
) -> Result<(u64, Delta, Position), Fault> {
    let mut frame = Signed::new(file, key, at);
    let serial = u64::from_le_bytes(read_array(&mut frame)?);
    let (mut added, mut removed, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        let items = match &read_array(&mut frame)? {
            b"+" => &mut added,
            b"-" => &mut removed,
            b"." => break,
            _ => return Err(Fault::Altered),
        };
        let length = u32::from_le_bytes(read_array(&mut frame)?) as usize;
        if length > super::MAX_ITEM_LEN {
            return Err(Fault::Altered);
        }
        bytes.resize(length, 0);
        frame.read_exact(&mut bytes)?;
        items.push(decoder.decode(&bytes).ok_or(Fault::Altered)?);
    }
    let (mut file, end) = frame.finish();
    if read_array(&mut file)? != end.previous {
        return Err(Fault::Altered);
    }
    let delta = Delta {
        added: added.into_iter().collect(),
        removed: removed.into_iter().collect(),
    };
    Ok((serial, delta, end))
}

fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}
