//! The few TPM 2.0 commands that binauth needs, sent straight to the kernel's resource manager.
//! No library or helper program is involved, so they work when libc is refused.
//!
//! The formats are those of the TCG's "TPM 2.0 Library", parts 2 and 3.

#[cfg(any(test, feature = "testing"))]
pub mod emulator;
mod error;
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

pub use self::error::TpmError;
use self::{error::TRY_AGAIN, wire::Fields};

pub use quote::{AttestationKey, Quote};

const OWNER: u32 = 0x4000_0001;
const ENDORSEMENT: u32 = 0x4000_000b;
const SHA256: u16 = 0x000b;
const NULL: u16 = 0x0010;
/// One session, with the empty password.
const EMPTY_PASSWORD: [u8; 13] = [0, 0, 0, 9, 0x40, 0, 0, 9, 0, 0, 0, 0, 0];
const ATTEMPTS: usize = 50;
const ATTEMPTS_AFTER_IO_ERROR: usize = 2;
const PAUSE: Duration = Duration::from_millis(100);

/// A command's name and code.
#[derive(Clone, Copy)]
struct Command(&'static str, u32);

pub struct Tpm(File);

impl Tpm {
    pub fn open(device: &Path) -> Result<Self, TpmError> {
        #[cfg(any(test, feature = "testing"))]
        if let Ok(emulator) = std::os::unix::net::UnixStream::connect(device) {
            return Ok(Self(std::os::fd::OwnedFd::from(emulator).into()));
        }
        let file = File::options().read(true).write(true).open(device);
        file.map(Self).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => TpmError::Absent,
            _ => TpmError::Io(error),
        })
    }

    /// Opens the TPM and asks, again after an I/O error: one glitch on the bus must not cost a boot
    /// its policy. `question` must be safe to repeat.
    pub fn ask<T>(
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
        let body = handles
            .iter()
            .fold(Fields::new().u32(code), |body, handle| body.u32(*handle));
        let body = body.raw(session).raw(&parameters);
        let message = Fields::new().u16(tag).u32(6 + body.len() as u32).raw(&body);
        let mut code = 0;
        for _ in 0..ATTEMPTS {
            let mut response = vec![0; 4096];
            let length = (&self.0)
                .write_all(&message)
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
