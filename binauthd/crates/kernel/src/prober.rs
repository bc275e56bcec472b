//! Asks the hooks about open files. See [`binauth_common::request`].

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    sync::Mutex,
    time::{Duration, Instant},
};

use aya::maps::{HashMap, Map, MapData};
use binauth_common::{
    decision::Layer,
    install::Authorship,
    location::Location,
    request::{Answer, LOAN_NANOSECONDS, MAP_REQUEST, Op, Request},
    rules::Trust,
    state::Instance,
};
use binauth_host::sync::lock;
use binauth_policy::{Device, Digest, Hasher};
use bytemuck::Zeroable;
use rustix::{
    fs::{MemfdFlags, memfd_create},
    mm::ProtFlags,
};

use crate::{
    KernelError,
    statistics::CounterMaps,
    sys::{self, Plain},
};

type Requests = HashMap<MapData, u32, Plain<Request>>;

/// What became of an attempt to run code that nobody enrolled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Canary {
    Refused,
    /// The hooks saw it and let it through, as audit mode does.
    Noticed,
    Unnoticed,
}

/// What only the hooks know of an open file.
pub struct Description {
    /// Where on an overlay its content lies.
    pub layer: Layer,
    /// The trust in the filesystem that holds that content.
    pub trust: Trust,
    /// The file's own location, that of its lower layer, or that of its path on the host.
    pub location: Location,
    pub location_key: [u64; 2],
}

pub struct Prober {
    requests: Mutex<Requests>,
    instance: u64,
    location_key: [u64; 2],
    canary: File,
    pub(crate) counters: CounterMaps,
}

const CANARY_CONTENT: &[u8] = b"binauth's canary";
pub(crate) const CANARY_NAME: &str = "binauth-canary";

fn new_canary() -> io::Result<File> {
    let mut canary = File::from(memfd_create(CANARY_NAME, MemfdFlags::CLOEXEC)?);
    canary.write_all(CANARY_CONTENT)?;
    Ok(canary)
}

/// Whether the caller is refused code that nobody enrolled. Needs neither root nor a daemon.
pub fn is_enforcing() -> io::Result<bool> {
    let mapped = sys::touch_mapping(new_canary()?, ProtFlags::READ | ProtFlags::EXEC, 0);
    Ok(mapped.is_err_and(|error| error.raw_os_error() == Some(libc::EPERM)))
}

impl Prober {
    pub(crate) fn new(
        requests: Map,
        instance: &Instance,
        counters: CounterMaps,
    ) -> Result<Self, KernelError> {
        Ok(Self {
            requests: Mutex::new(requests.try_into()?),
            instance: instance.id,
            location_key: instance.location_key,
            canary: new_canary()?,
            counters,
        })
    }

    /// Gives the answered request, and whether the mapping was refused.
    fn exchange(
        &self,
        file: &File,
        request: Request,
        access: ProtFlags,
    ) -> io::Result<(Request, bool)> {
        let thread = rustix::thread::gettid().as_raw_pid() as u32;
        let request = Request {
            instance: self.instance,
            answer: Answer::NONE,
            ..request
        };
        lock(&self.requests)
            .insert(thread, Plain(request), 0)
            .map_err(io::Error::other)?;
        let mapped = sys::touch_mapping(file, access, MAP_REQUEST);
        let mut requests = lock(&self.requests);
        let answered = requests.get(&thread, 0);
        let Plain(answered) = requests
            .remove(&thread)
            .and(answered)
            .map_err(io::Error::other)?;
        Ok((
            answered,
            mapped.is_err_and(|error| error.raw_os_error() == Some(libc::EPERM)),
        ))
    }

    fn ask(&self, file: &File, op: Op) -> io::Result<Request> {
        Ok(self
            .exchange(
                file,
                Request {
                    op,
                    ..Request::zeroed()
                },
                ProtFlags::empty(),
            )?
            .0)
    }

    /// Newer hooks run first, and one that refuses the canary keeps it from reaching ours.
    pub(crate) fn canary(&self, has_newer_hooks: bool) -> Canary {
        let request = Request {
            op: Op::CANARY,
            ..Request::zeroed()
        };
        let outcome = self.exchange(&self.canary, request, ProtFlags::READ | ProtFlags::EXEC);
        match outcome.map(|(request, is_refused)| (request.answer == Answer::DONE, is_refused)) {
            Ok((is_answered, true)) if is_answered || has_newer_hooks => Canary::Refused,
            Ok((true, false)) => Canary::Noticed,
            _ => Canary::Unnoticed,
        }
    }

    /// Checks that the hooks run, and that they hash as we do.
    pub(crate) fn prove(&self) -> Result<(), KernelError> {
        if self.canary(false) == Canary::Unnoticed {
            return Err(KernelError::Inert);
        }
        let hashed = self.ask(&self.canary, Op::HASH)?;
        if hashed.answer == Answer::DONE && hashed.digest == Digest::of(CANARY_CONTENT).words() {
            Ok(())
        } else {
            Err(KernelError::WrongHash)
        }
    }

    /// Protects a file that was mapped before the hooks could see it, if it is enrolled.
    pub fn guard(&self, file: &File) -> io::Result<()> {
        self.ask(file, Op::GUARD).map(drop)
    }

    /// Has the hooks keep digests for the filesystem on `device` until `image` is written.
    pub(crate) fn watch_image(
        &self,
        image: &File,
        device: Device,
        own_writers: u32,
    ) -> io::Result<()> {
        let request = Request {
            op: Op::WATCH_IMAGE,
            version: u64::from(own_writers) << 32 | u64::from(device.0),
            ..Request::zeroed()
        };
        self.exchange(image, request, ProtFlags::empty()).map(drop)
    }

    /// The number by which the seal's hooks recognise a file or directory.
    pub(crate) fn identify(&self, file: &File) -> io::Result<u64> {
        Ok(self.query(file, Op::IDENTIFY)?.version)
    }

    pub fn describe(&self, file: &File) -> io::Result<Description> {
        let Request {
            version, digest, ..
        } = self.query(file, Op::DESCRIBE)?;
        Ok(Description {
            layer: Layer(version as u8),
            trust: Trust((version >> 32) as u32),
            location: Location(digest[0], digest[1]),
            location_key: self.location_key,
        })
    }

    /// Whether the hooks can find this overlay's file from the backing file beneath it.
    pub(crate) fn recognises_backing_file(&self, file: &File) -> bool {
        self.query(file, Op::CHECK_BACKING).is_ok()
    }

    fn query(&self, file: &File, op: Op) -> io::Result<Request> {
        let answered = self.ask(file, op)?;
        (answered.answer == Answer::DONE)
            .then_some(answered)
            .ok_or_else(|| io::Error::other("no hook answered"))
    }

    /// Which installer wrote the file, if any did, and whether it is still open for writing.
    pub fn authorship(&self, file: &File) -> io::Result<Option<(Authorship, bool)>> {
        let answered = self.ask(file, Op::AUTHORSHIP)?;
        let bytes = &bytemuck::bytes_of(&answered.digest)[..size_of::<Authorship>()];
        let has_writer = match answered.answer {
            Answer::NONE => return Err(io::ErrorKind::NotConnected.into()),
            Answer::DECLINED => return Ok(None),
            answer => answer == Answer::BUSY,
        };
        Ok(Some((bytemuck::pod_read_unaligned(bytes), has_writer)))
    }

    /// Lets the installer run the file as it is now, as if it had written it.
    pub fn attribute(&self, file: &File, installer: u32) -> io::Result<()> {
        let request = Request {
            op: Op::ATTRIBUTE,
            version: installer.into(),
            ..Request::zeroed()
        };
        self.exchange(file, request, ProtFlags::empty()).map(drop)
    }

    /// Whether the hooks would refuse the file because someone has it open for writing.
    pub fn has_writer(&self, file: &File) -> io::Result<bool> {
        let begun = self.ask(file, Op::BEGIN)?;
        self.finish(file, begun, None)?;
        Ok(begun.answer == Answer::BUSY)
    }

    /// The file's digest, from the cache or else hashed here and put there, so that no hook has to
    /// hash it. `None` if no record could match it; `ResourceBusy` if it is being written.
    pub fn authenticate(&self, file: &File) -> io::Result<Option<Digest>> {
        let begun = self.ask(file, Op::BEGIN)?;
        let digest = match begun.answer {
            Answer::DONE => Some(Digest::from_words(begun.digest)),
            Answer::BUSY => None,
            Answer::STALE => {
                let hashed = self.hash(file);
                let accepted = self.finish(file, begun, hashed.as_ref().ok().copied())?;
                accepted.then_some(hashed?)
            }
            _ => return Ok(None),
        };
        digest.map(Some).ok_or(io::ErrorKind::ResourceBusy.into())
    }

    fn hash(&self, file: &File) -> io::Result<Digest> {
        let renewal = Duration::from_nanos(LOAN_NANOSECONDS / 4);
        let (mut hasher, mut renewed) = (Hasher::new(), Instant::now());
        let mut buffer = vec![0; 1 << 16];
        let mut offset = 0;
        loop {
            let count = file.read_at(&mut buffer, offset)?;
            if count == 0 {
                return Ok(hasher.finish().0);
            }
            hasher.update(&buffer[..count]);
            offset += count as u64;
            if renewed.elapsed() > renewal {
                // Also ends the work if the file has grown past any record's size.
                if self.ask(file, Op::BEGIN)?.answer == Answer::DECLINED {
                    return Err(io::ErrorKind::ResourceBusy.into());
                }
                renewed = Instant::now();
            }
        }
    }

    /// Hands the digest over, and says whether it was accepted: it is not if a writer came.
    fn finish(&self, file: &File, begun: Request, digest: Option<Digest>) -> io::Result<bool> {
        let request = match digest {
            Some(digest) => Request {
                op: Op::FINISH,
                digest: digest.words(),
                ..begun
            },
            None => Request {
                op: Op::FINISH,
                version: !begun.version,
                ..begun
            },
        };
        Ok(self.exchange(file, request, ProtFlags::empty())?.0.answer == Answer::DONE)
    }
}
