//! Writes records to the kernel's audit log.

use std::{
    fmt::{Display, Write as _},
    fs::File,
    io::{self, Read, Write},
    thread,
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::sys;

const GET_STATUS: u16 = 1000;
/// The kernel cuts a record at 8,560 bytes, and a value may double in length.
const MAX_VALUE_LEN: usize = 900;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// `USYS_CONFIG`, which `aureport --config` lists.
    Configuration = 1111,
    /// `ANOM_EXEC`, which `aureport --anomaly` lists.
    Execution = 2112,
}

/// The kernel adds the sending thread's process, user and login user.
#[derive(Debug)]
pub struct Record {
    kind: Kind,
    pub text: String,
}

impl Record {
    pub fn new(kind: Kind, operation: &str) -> Self {
        let text = format!("op={operation}");
        Self { kind, text }
    }

    /// For a value that no user chose.
    pub fn plain(mut self, key: &str, value: impl Display) -> Self {
        let _ = write!(self.text, " {key}={value}");
        self
    }

    /// Quoted or, if it could pass for other fields, in hexadecimal, as the audit tools expect.
    pub fn untrusted(self, key: &str, value: &[u8]) -> Self {
        let value = &value[..value.len().min(MAX_VALUE_LEN)];
        let is_safe = |byte: &u8| byte.is_ascii_graphic() && !b"\"'=".contains(byte);
        if value.iter().all(is_safe) {
            self.plain(key, format_args!("\"{}\"", String::from_utf8_lossy(value)))
        } else {
            self.plain(key, hex::encode_upper(value))
        }
    }

    /// Adds the fields that every record from user space ends with.
    pub fn finish(self, program: &[u8], terminal: Option<&str>, is_success: bool) -> Self {
        self.untrusted("exe", program)
            .plain("hostname", "?")
            .plain("addr", "?")
            .plain("terminal", terminal.unwrap_or("?"))
            .plain("res", if is_success { "success" } else { "failed" })
    }

    /// Waits while the kernel's queue is full, and fails if no auditd is there to take the record.
    pub fn send(&self) -> io::Result<()> {
        let mut kernel = sys::socket::netlink(libc::NETLINK_AUDIT)?;
        let has_reader = loop {
            match ask(&mut kernel, GET_STATUS, 0, b"") {
                Ok([_, enabled, _, reader, _, limit, _, queued]) => {
                    if enabled == 0 || reader == 0 || limit == 0 || queued < limit {
                        break enabled != 0 && reader != 0;
                    }
                    thread::sleep(Duration::from_millis(100));
                }
                // Asking takes another capability than writing.
                Err(_) => break true,
            }
        };
        let text = [self.text.as_bytes(), b"\0"].concat();
        ask(&mut kernel, self.kind as u16, libc::NLM_F_ACK, &text)?;
        has_reader
            .then_some(())
            .ok_or(io::ErrorKind::NotConnected.into())
    }
}

/// Gives the first words of the answer.
fn ask(kernel: &mut File, kind: u16, flags: i32, body: &[u8]) -> io::Result<[u32; 8]> {
    let kind_and_flags = bytemuck::cast([kind, (libc::NLM_F_REQUEST | flags) as u16]);
    let header: [u32; 4] = [16 + body.len() as u32, kind_and_flags, 0, 0];
    kernel.write_all(&[bytemuck::bytes_of(&header), body].concat())?;
    let patience = Timespec {
        tv_sec: 60,
        tv_nsec: 0,
    };
    poll(&mut [PollFd::new(kernel, PollFlags::IN)], Some(&patience))?;
    let mut answer = [0u32; 12];
    let _length = kernel.read(bytemuck::bytes_of_mut(&mut answer))?;
    let [_, kind_and_flags, _, _, words @ ..] = answer;
    let [kind, _]: [u16; 2] = bytemuck::cast(kind_and_flags);
    match words[0] as i32 {
        error @ ..0 if i32::from(kind) == libc::NLMSG_ERROR => {
            Err(io::Error::from_raw_os_error(-error))
        }
        _ => Ok(words),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_cannot_pass_for_a_field() {
        let record = Record::new(Kind::Execution, "test")
            .untrusted("path", b"/tmp/a")
            .untrusted("path", b"res=1")
            .untrusted("path", b"a \n");
        assert_eq!(
            record.text,
            r#"op=test path="/tmp/a" path=7265733D31 path=61200A"#
        );
    }
}
