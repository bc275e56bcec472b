//! Unpacks a kernel's boot image, which has the kernel compressed inside.

use std::io::Read;

use anyhow::{Context, bail};

use crate::archive::stream::decompress;

/// Many times what a distribution's kernel comes to.
const MAX_LEN: u64 = 1 << 30;

const METHODS: [(&[u8], &str); 5] = [
    (b"\x1f\x8b", "gzip"),
    (b"\xfd7zXZ\0", "xz"),
    (b"\x5d\0\0", "lzma"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"BZh", "bzip2"),
];

/// Takes x86's bzImage, and arm64's Image: plain, gzipped or as an EFI program. Also a module.
pub fn unpack(image: &[u8]) -> anyhow::Result<Vec<u8>> {
    let payload = payload(image).context("it is cut short")?;
    let Some((_, method)) = METHODS.iter().find(|(magic, _)| payload.starts_with(magic)) else {
        if payload.len() < image.len() {
            bail!("its compression is unknown");
        }
        return Ok(image.into());
    };
    let mut kernel = Vec::new();
    let read = decompress(method, payload)?
        .take(MAX_LEN)
        .read_to_end(&mut kernel);
    match read {
        // The kernel's length follows the stream, and a decoder takes that for a bad second stream.
        Err(error) if kernel.is_empty() => Err(error.into()),
        _ => Ok(kernel),
    }
}

fn payload(image: &[u8]) -> Option<&[u8]> {
    let has = |offset: usize, magic: &[u8]| image.get(offset..offset + 4) == Some(magic);
    let word = |offset| Some(u32::from_le_bytes(*image.get(offset..)?.first_chunk()?) as usize);
    let (start, length) = if has(0x202, b"HdrS") {
        // The x86 boot protocol counts from the end of the set-up sectors.
        let setup = (usize::from(image[0x1f1]) + 1) * 512;
        (setup + word(0x248)?, word(0x24c)?)
    } else if has(4, b"zimg") {
        (word(8)?, word(12)?)
    } else {
        return Some(image);
    };
    image.get(start..)?.get(..length)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: &[u8] = b"a kernel";

    /// A header with these fields, and then the kernel as its build compresses it.
    fn image(fields: &[(usize, &[u8])], length_at: usize) -> Vec<u8> {
        let payload = [zstd::encode_all(KERNEL, 1).unwrap(), vec![8, 0, 0, 0]].concat();
        let length = (payload.len() as u32).to_le_bytes();
        let mut image = vec![0; 1040];
        for (offset, bytes) in fields.iter().chain([&(length_at, &length[..])]) {
            image[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        [image, payload, b"signature".into()].concat()
    }

    fn bz_image() -> Vec<u8> {
        image(&[(0x1f1, &[1]), (0x202, b"HdrS"), (0x248, &[16])], 0x24c)
    }

    #[test]
    fn each_kind_of_image_gives_its_kernel() {
        let efi = image(&[(4, b"zimg"), (8, &1040u32.to_le_bytes())], 12);
        let compressed = zstd::encode_all(KERNEL, 1).unwrap();
        for image in [bz_image(), efi, compressed, KERNEL.into()] {
            assert_eq!(unpack(&image).unwrap(), KERNEL);
        }
    }

    #[test]
    fn an_unknown_compression_is_named() {
        let mut image = bz_image();
        image[1040] = 0;
        assert_eq!(
            unpack(&image).unwrap_err().to_string(),
            "its compression is unknown"
        );
    }

    #[test]
    fn an_image_that_is_cut_short_is_named() {
        let image = bz_image();
        for length in 0x206..image.len() - b"signature".len() {
            let error = unpack(&image[..length]).unwrap_err();
            assert_eq!(error.to_string(), "it is cut short", "{length}");
        }
    }
}
