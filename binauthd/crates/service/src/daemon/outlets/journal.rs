//! Entries with fields, in the journal's native protocol.

use std::{env, fmt::Display, io, os::unix::net::UnixDatagram};

use tracing::{info, warn};

const SOCKET: &str = "/run/systemd/journal/socket";

pub(crate) struct JournalEntry {
    message: String,
    is_warning: bool,
    fields: Vec<u8>,
}

impl JournalEntry {
    pub(crate) fn refusal(message: impl Display) -> Self {
        Self::new("5f1c0b7de3a94c6f8b2a41d9e7c36a10", true, message)
    }

    pub(crate) fn change(message: impl Display) -> Self {
        Self::new("a83e6d42c1f74b09b5d7e2906c4f18b3", false, message)
    }

    fn new(id: &str, is_warning: bool, message: impl Display) -> Self {
        let (message, mut fields) = (message.to_string(), Vec::new());
        for (name, value) in [
            ("MESSAGE", &*message),
            ("MESSAGE_ID", id),
            ("PRIORITY", if is_warning { "4" } else { "6" }),
            ("SYSLOG_FACILITY", "3"),
            ("SYSLOG_IDENTIFIER", "binauthd"),
        ] {
            put(&mut fields, name, value.as_bytes());
        }
        Self {
            message,
            is_warning,
            fields,
        }
    }

    /// `name` gets the prefix `BINAUTH_`.
    pub(crate) fn bytes(mut self, name: &str, value: &[u8]) -> Self {
        put(&mut self.fields, &format!("BINAUTH_{name}"), value);
        self
    }

    pub(crate) fn field(self, name: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.bytes(name, value.to_string().as_bytes()),
            None => self,
        }
    }
}

/// With its length, so that a line break in a value cannot start another field.
fn put(fields: &mut Vec<u8>, name: &str, value: &[u8]) {
    let length = (value.len() as u64).to_le_bytes();
    fields.extend([name.as_bytes(), b"\n", &length, value, b"\n"].concat());
}

/// Outside systemd, as in a pod, an entry is a plain line of the log.
pub(super) fn sender() -> io::Result<impl FnMut(JournalEntry) -> io::Result<()>> {
    let socket = env::var_os("JOURNAL_STREAM")
        .map(|_| UnixDatagram::unbound())
        .transpose()?;
    Ok(move |entry: JournalEntry| {
        match &socket {
            Some(socket) => drop(socket.send_to(&entry.fields, SOCKET)?),
            None if entry.is_warning => warn!("{}", entry.message),
            None => info!("{}", entry.message),
        }
        Ok(())
    })
}
