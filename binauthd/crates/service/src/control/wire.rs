//! JSON lines with a size limit.

use std::io::{self, BufRead, Write};

use serde::{Serialize, de::DeserializeOwned};

/// The longest line between root and the daemon, which may hold a document.
pub(crate) const MAX_LINE: u64 = 16 << 20;

pub fn send(mut writer: impl Write, message: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut writer, message)?;
    writer.write_all(b"\n")
}

pub fn receive<T: DeserializeOwned>(reader: impl BufRead, limit: u64) -> io::Result<T> {
    let mut line = Vec::with_capacity(512);
    reader.take(limit).read_until(b'\n', &mut line)?;
    let fault = match serde_json::from_slice(&line) {
        Ok(message) => return Ok(message),
        Err(_) if line.len() as u64 == limit => format!("a message is longer than {limit} bytes"),
        Err(_) if line.is_empty() => "the connection ended early".into(),
        Err(error) => format!("malformed message: {error}"),
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, fault))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_lines_name_their_fault() {
        let read = |bytes: &[u8]| receive::<Vec<u8>>(bytes, 8).map_err(|error| error.to_string());
        assert_eq!(read(b"[1,2]\n[3]\n"), Ok(vec![1, 2]));
        assert_eq!(
            read(b"[1,2,3,4,5]\n").unwrap_err(),
            "a message is longer than 8 bytes"
        );
        assert_eq!(read(b"").unwrap_err(), "the connection ended early");
        assert!(
            read(b"\xff\n")
                .unwrap_err()
                .starts_with("malformed message")
        );
    }
}
