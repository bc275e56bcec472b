//! The few TPM 2.0 commands that binauth needs, sent straight to the kernel's resource manager.
//! No library or helper program is involved, so they work when libc is refused.
//!
//! The formats are those of the TCG's "TPM 2.0 Library", parts 2 and 3.

#[cfg(test)]
pub(crate) mod emulator;
mod keys;
mod memory;
mod pcr;
mod quote;
#[cfg(test)]
mod tests;
mod wire;

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
    thread,
    time::Duration,
};

pub(crate) use pcr::Pcr;
pub(crate) use quote::{AttestationKey, Quote};

use self::wire::Fields;

const OWNER: u32 = 0x4000_0001;
const ENDORSEMENT: u32 = 0x4000_000b;
const SHA256: u16 = 0x000b;
const NULL: u16 = 0x0010;
/// One session, with the empty password.
const EMPTY_PASSWORD: [u8; 13] = [0, 0, 0, 9, 0x40, 0, 0, 9, 0, 0, 0, 0, 0];
/// Yielded, testing itself, rationing writes, busy, and cut off from its memory.
const TRY_AGAIN: [u32; 5] = [0x908, 0x90a, 0x920, 0x922, 0x923];
const ATTEMPTS: usize = 50;
const ATTEMPTS_AFTER_IO_ERROR: usize = 2;
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(crate) enum TpmError {
    #[error("this host has no TPM 2.0")]
    Absent,
    #[error("cannot talk to the TPM: {0}")]
    Io(io::Error),
    #[error("the TPM refused {command}: {} (code {code:#x})", meaning(*code))]
    Refused { command: &'static str, code: u32 },
    #[error("the TPM's data is malformed")]
    Malformed,
    #[error("the TPM has no SHA-256 bank of PCRs")]
    NoBank,
}

impl TpmError {
    /// Whether the same question could succeed later: the TPM is late, busy or cut off.
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Self::Absent | Self::Io(_) => true,
            Self::Refused { code, .. } => TRY_AGAIN.contains(code),
            Self::Malformed | Self::NoBank => false,
        }
    }

    fn is(&self, wanted: u32) -> bool {
        matches!(self, Self::Refused { code, .. } if plain(*code) == wanted)
    }
}

/// A response code without the number of the handle, session or parameter at fault.
fn plain(code: u32) -> u32 {
    if code & 0x80 == 0 { code } else { code & 0xbf }
}

fn meaning(code: u32) -> &'static str {
    match plain(code) {
        0x085 | 0x120 => "its hierarchy is disabled",
        0x08e | 0x0a2 => "it wants a password, and binauth has none",
        0x09f => "the data is damaged or from another TPM, or this one was cleared",
        0x101 => "it has failed",
        0x14b => "its memory is full",
        0x921 => "it is locked after wrong passwords",
        _ => "`tpm2_rc_decode` explains why",
    }
}

/// A command's name and code.
#[derive(Clone, Copy)]
struct Command(&'static str, u32);

pub(crate) struct Tpm(File);

impl Tpm {
    pub(crate) fn open(device: &Path) -> Result<Self, TpmError> {
        #[cfg(test)]
        if let Ok(emulator) = std::os::unix::net::UnixStream::connect(device) {
            return Ok(Self(std::os::fd::OwnedFd::from(emulator).into()));
        }
        let file = File::options().read(true).write(true).open(device);
        file.map(Self).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => TpmError::Absent,
            _ => TpmError::Io(error),
        })
    }

    /// For a question that may be repeated. One glitch on the bus must not cost a boot its policy.
    pub(crate) fn ask<T>(
        device: &Path,
        mut question: impl FnMut(&Self) -> Result<T, TpmError>,
    ) -> Result<T, TpmError> {
        let mut attempt = || question(&Self::open(device)?);
        for _ in 0..ATTEMPTS_AFTER_IO_ERROR {
            match attempt() {
                Err(TpmError::Io(_)) => thread::sleep(5 * PAUSE),
                answer => return answer,
            }
        }
        attempt()
    }

    /// The first of `handles`, if there is one, is authorised. Gives what follows the header.
    fn run(
        &self,
        Command(command, code): Command,
        handles: &[u32],
        parameters: Fields,
    ) -> Result<Vec<u8>, TpmError> {
        let (tag, session) = match handles {
            [] => (0x8001, &[][..]),
            _ => (0x8002, &EMPTY_PASSWORD[..]),
        };
        let body = (handles.iter()).fold(Fields::new().u32(code), |body, handle| body.u32(*handle));
        let body = body.raw(session).raw(&parameters);
        let message = Fields::new().u16(tag).u32(6 + body.len() as u32).raw(&body);
        let mut code = 0;
        for _ in 0..ATTEMPTS {
            let mut response = vec![0; 4096];
            let length = ((&self.0).write_all(&message))
                .and_then(|()| (&self.0).read(&mut response))
                .map_err(TpmError::Io)?;
            let mut response = wire::Reader(&response[..length]);
            code = response.skip(6)?.u32()?;
            if code == 0 {
                return Ok(response.0.into());
            } else if !TRY_AGAIN.contains(&code) {
                break;
            }
            thread::sleep(PAUSE);
        }
        Err(TpmError::Refused { command, code })
    }
}
