//! IMA's `ascii_runtime_measurements`.

use std::io::Write;

use binauth_policy::{Digest, RawPath, Record};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::{List, MALFORMED, OTHER_ALGORITHM, Omitted, Parsed, list::Records, parse_digest};

pub(super) fn read(text: &[u8], list: &mut List) -> anyhow::Result<()> {
    list.each_line(text, |list, line| {
        // Only a space separates. A name can hold a newline or a tab but no space, so no file name
        // can pass for a line of its own.
        let fields = line
            .split(|&byte| byte == b' ')
            .filter(|field| !field.is_empty());
        let [pcr, _, template, digest, name, ref extra @ ..] =
            fields.into_iter().collect::<Vec<_>>()[..]
        else {
            return Err(MALFORMED);
        };
        let digest = match template {
            _ if !pcr.iter().all(u8::is_ascii_digit) => return Err(MALFORMED),
            b"ima" => return Err(OTHER_ALGORITHM),
            b"ima-buf" => return Err("it measures a buffer, not a file"),
            b"ima-ng" | b"ima-ngv2" if !extra.is_empty() => return Err(MALFORMED),
            b"ima-ng" | b"ima-sig" | b"ima-modsig" | b"evm-sig" => digest,
            b"ima-ngv2" | b"ima-sigv2" => digest
                .strip_prefix(b"ima:")
                .ok_or("an fs-verity digest is not the file's SHA-256")?,
            _ => return Err("its template is unknown"),
        };
        allow_measured(list, name, digest)
    });
    Ok(())
}

/// Adds a file under the name that IMA gave it. Keylime's lists use the same names.
pub(super) fn allow_measured(list: &mut List, name: &[u8], digest: &[u8]) -> Parsed {
    match parse_digest(digest)? {
        Digest(bytes) if bytes == [0; 32] => Err("it marks a violation, not a measurement"),
        _ if name.ends_with(b"_(deleted)") => Err("the file was deleted when it was measured"),
        digest => list.allow(name, digest, None),
    }
}

/// A name as IMA prints it.
pub(super) fn measured_name(path: &[u8]) -> Vec<u8> {
    path.iter()
        .map(|&byte| if byte == b' ' { b'_' } else { byte })
        .collect()
}

pub(super) fn write(
    records: Records<'_>,
    out: &mut dyn Write,
    omit: impl Fn(Omitted),
) -> anyhow::Result<()> {
    for record in records {
        let Record { path, sha256, .. } = &record?;
        if path.as_bytes().iter().any(|byte| b"\r\n".contains(byte)) {
            omit(Omitted::new(path, "its path holds a line break"));
            continue;
        }
        write!(
            out,
            "10 {} ima-ng sha256:{sha256} ",
            template_hash(path, sha256)
        )?;
        out.write_all(&measured_name(path.as_bytes()))?;
        writeln!(out)?;
    }
    Ok(())
}

/// SHA-1 of `ima-ng`'s two fields, each after its length.
fn template_hash(path: &RawPath, sha256: &Digest) -> String {
    let fields = [
        [&b"sha256:\0"[..], &sha256.0].concat(),
        [measured_name(path.as_bytes()), vec![0]].concat(),
    ];
    let framed = fields.map(|field| [&(field.len() as u32).to_le_bytes()[..], &field].concat());
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &framed.concat()))
}
