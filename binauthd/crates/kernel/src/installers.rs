//! The daemon's end of the maps in which the hooks follow installers. See
//! [`binauth_common::install`].

use std::{
    collections::BTreeMap,
    io,
    os::fd::{AsFd, OwnedFd},
};

use aya::maps::{Array, HashMap, Map, MapData, RingBuf};
use binauth_common::install::{Act, Authorship, FileKey, Installer, TraceHead, word};
use binauth_host::clock::boot_time;
use binauth_policy::FilePlace;

use crate::{KernelError, pins::channel, ring::place, sys::Plain};

pub struct Installers {
    words: Array<MapData, u64>,
    installers: HashMap<MapData, u32, Plain<Installer>>,
    written: HashMap<MapData, Plain<FileKey>, Plain<Authorship>>,
}

/// What the hooks had no room for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    pub traces: bool,
    pub files: bool,
}

impl Installers {
    pub fn open() -> Result<Self, KernelError> {
        Ok(Self {
            words: Map::Array(channel("binauth_install")?).try_into()?,
            installers: Map::HashMap(channel("binauth_authors")?).try_into()?,
            written: Map::HashMap(channel("binauth_written")?).try_into()?,
        })
    }

    /// Those that are at work, each with the boot time at which it began.
    pub fn at_work(&self) -> BTreeMap<u32, u64> {
        let all = self.installers.iter().flatten();
        all.map(|(id, Plain(installer))| (id, installer.since))
            .collect()
    }

    pub fn begin(&mut self, installer: u32) -> Result<(), KernelError> {
        let value = Installer {
            since: boot_time(),
            called_systemd: 0,
        };
        self.installers.insert(installer, Plain(value), 0)?;
        self.recount()
    }

    /// Its files stop counting at once. [`Self::forget`] frees their entries.
    pub fn end(&mut self, installer: u32) -> Result<(), KernelError> {
        self.installers.remove(&installer)?;
        self.recount()
    }

    fn recount(&mut self) -> Result<(), KernelError> {
        let count = self.at_work().len() as u64;
        Ok(self.words.set(word::COUNT, count, 0)?)
    }

    pub fn forget(&mut self, is_obsolete: impl Fn(&Authorship) -> bool) {
        let entries = self.written.iter().flatten();
        let obsolete: Vec<_> = entries.filter(|(_, it)| is_obsolete(&it.0)).collect();
        for (key, _) in obsolete {
            // A hook may have removed it meanwhile.
            let _ = self.written.remove(&key);
        }
    }

    /// From now on, what the updaters wrote up to this boot time needs its records.
    pub fn settle(&mut self, time: u64) -> Result<(), KernelError> {
        Ok(self.words.set(word::SETTLED, time, 0)?)
    }

    pub fn settled(&self) -> u64 {
        self.word(word::SETTLED)
    }

    pub fn losses_since(&self, time: u64) -> Losses {
        Losses {
            traces: self.word(word::TRACE_LOST) > time,
            files: self.word(word::FILE_LOST) > time,
        }
    }

    fn word(&self, index: u32) -> u64 {
        self.words.get(&index, 0).unwrap_or(0)
    }
}

/// A path that an installer has touched.
#[derive(Clone, Debug)]
pub struct Trace {
    pub installer: u32,
    pub act: Act,
    /// Nanoseconds since boot.
    pub time: u64,
    pub profile: u8,
    pub place: FilePlace,
}

/// The hooks wake its reader only once it is an eighth full.
pub struct TraceRing(RingBuf<MapData>);

impl TraceRing {
    pub fn open() -> Result<Self, KernelError> {
        Ok(Self(Map::RingBuf(channel("binauth_traces")?).try_into()?))
    }

    pub fn readiness(&self) -> io::Result<OwnedFd> {
        self.0.as_fd().try_clone_to_owned()
    }

    pub fn drain(&mut self) -> Vec<Trace> {
        std::iter::from_fn(|| decode(&self.0.next()?)).collect()
    }
}

fn decode(bytes: &[u8]) -> Option<Trace> {
    let (head, names) = bytes.split_at_checked(size_of::<TraceHead>())?;
    let head: TraceHead = bytemuck::pod_read_unaligned(head);
    Some(Trace {
        installer: head.installer,
        act: head.act,
        time: head.time,
        profile: head.profile as u8,
        place: place(head.path, names),
    })
}
