//! Filesystems that are stored in files.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
};

use rustix::fs::{Advice, fadvise};

use super::filesystems::mounted;
use crate::support::*;

/// Whether running `mnt/a` again costs no hashing.
fn is_cached() -> bool {
    let read = || proc_figure("/proc/thread-self/io", "rchar:");
    Mapping::code("mnt/a").unwrap();
    let before = read();
    Mapping::code("mnt/a").unwrap();
    read() - before < PROGRAM.saying(A).len() as u64
}

/// Turns A into B from beneath, and has the kernel read it again.
pub(super) fn change_the_program_in(image: &str) {
    let (bytes, start) = (fs::read(image).unwrap(), &PROGRAM.saying(A)[..64]);
    let offset = (bytes.chunks(1024)).position(|block| block.starts_with(start));
    let offset = offset.unwrap() * 1024 + PROGRAM.word_offset();
    let image = open_for_writing(image).unwrap();
    image.write_all_at(B.as_bytes(), offset as u64).unwrap();
    image.sync_all().unwrap();
    fadvise(File::open("mnt/a").unwrap(), 0, None, Advice::DontNeed).unwrap();
    assert_eq!(fs::read("mnt/a").unwrap(), PROGRAM.saying(B));
}

fn mounted_ext4_image(options: &str) -> Unmount {
    write_executable("tree/a", &PROGRAM.saying(A));
    sh("mkfs.ext4 -q -d tree image 2M");
    let mount = mounted(&format!("-o {options} image"));
    enroll("mnt/a");
    assert_runs("mnt/a");
    assert!(is_cached());
    mount
}

pub(super) fn a_write_beneath_a_mounted_image_is_noticed() {
    enter_test_directory();
    let _mount = mounted_ext4_image("loop");
    // Growing an image is harmless.
    sh("truncate --size=+1M image");
    assert_runs("mnt/a");
    assert!(!is_cached());
    change_the_program_in("image");
    assert_refused("mnt/a");
    status();
    assert_refused("mnt/a");
}

pub(super) fn a_replaced_image_stays_as_trusted_as_it_was() {
    enter_test_directory();
    let mount = mounted_ext4_image("loop,ro");
    sh("cp image new; mv new image; binauth status");
    assert_runs("mnt/a");
    assert!(is_cached());
    drop(mount);

    sh("chown user image");
    let _mount = mounted("-o loop,ro image");
    sh("cp image 'image (deleted)'; rm image; binauth status");
    assert_refused("mnt/a");
}

/// An EROFS image that holds A as `a`. Its blocks are the superblock, the two inodes, the root
/// directory, and the program.
fn erofs_image() -> Vec<u8> {
    const BLOCK: usize = 4096;
    let program = PROGRAM.saying(A);
    let mut image = vec![0; 3 * BLOCK + program.len().next_multiple_of(BLOCK)];
    let blocks = (image.len() / BLOCK) as u32;
    let mut put = |offset: usize, words: &[u32]| {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        image[offset..][..bytes.len()].copy_from_slice(&bytes);
    };
    put(1024, &[0xe0f5_e1e2, 0, 0, 12, 2, 0, 0, 0, 0, blocks, 1]);
    let (one_link, names) = (1 << 16, b"...a");
    put(BLOCK, &[0, one_link | 0o40_755, 40, 0, 2]);
    put(
        BLOCK + 32,
        &[0, one_link | 0o100_755, program.len() as u32, 0, 3],
    );
    // Each entry is an inode, the offset of its name, and a type.
    let (directory, file) = (2 << 16, 1 << 16);
    put(
        2 * BLOCK,
        &[0, 0, directory | 36, 0, 0, directory | 37, 1, 0, file | 39],
    );
    put(2 * BLOCK + 36, &[u32::from_le_bytes(*names)]);
    image[3 * BLOCK..][..program.len()].copy_from_slice(&program);
    image
}

/// From Linux 6.12, mount(8) needs no loop device for it.
pub(super) fn an_erofs_image_is_vetted() {
    enter_test_directory();
    fs::write("image", erofs_image()).unwrap();
    sh("chown user image");
    let mount = mounted("-t erofs -o ro image");
    let is_direct = !sh("findmnt --noheadings --output=SOURCE mnt").starts_with("/dev/loop");
    assert_eq!(is_direct, !sh("uname -r").starts_with("6.1."));
    enroll("mnt/a");
    assert_refused("mnt/a");
    assert_eq!(explained("mnt/a"), "untrusted-filesystem");
    drop(mount);

    sh("chown root image");
    let _mount = mounted("-t erofs -o ro image");
    assert_runs("mnt/a");
    assert!(is_cached());
    change_the_program_in("image");
    assert_refused("mnt/a");
}
