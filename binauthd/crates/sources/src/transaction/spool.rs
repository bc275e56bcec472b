//! Decompressing is most of what reading a package costs, and dpkg would do it again. So apt's hook
//! keeps what it decompressed, and dpkg takes that. Where no copy is kept, dpkg works as ever.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use binauth_host::files;
use tempfile::NamedTempFile;

use crate::archive::Archive;

pub struct Spool {
    directory: PathBuf,
    /// How many more bytes may be kept.
    room: AtomicU64,
}

impl Spool {
    /// Beyond this the copies would leave the page cache, and cost more than they save.
    const MAX_BYTES: u64 = 1 << 30;

    /// An empty spool, which may take a tenth of the free space.
    pub fn create(directory: &Path) -> io::Result<Self> {
        files::remove(directory)?;
        DirBuilder::new().mode(0o700).create(directory)?;
        let space = rustix::fs::statvfs(directory)?;
        let free = space.f_bavail.saturating_mul(space.f_frsize);
        Ok(Self {
            directory: directory.into(),
            room: Self::MAX_BYTES.min(free / 10).into(),
        })
    }

    /// Reads a package, and keeps its data if all of that is sound and fits.
    pub fn read(&self, package: &Path) -> anyhow::Result<Archive> {
        // The name is worked out before reading, so that the copy of a package that changes
        // meanwhile is never found.
        let name = name_of(package);
        let mut copy = NamedTempFile::new_in(&self.directory).ok();
        let mut is_compressed = false;
        let archive = Archive::open_observed(package, &mut |data| {
            is_compressed = true;
            copy.take_if(|copy| !self.reserve(data.len()) || copy.write_all(data).is_err());
        })?;
        if let (true, Some(copy), Ok(name)) = (is_compressed, copy, name) {
            let _ = copy.persist(self.directory.join(name));
        }
        Ok(archive)
    }

    fn reserve(&self, bytes: usize) -> bool {
        let less = |room: u64| room.checked_sub(bytes as u64);
        self.room.fetch_update(Relaxed, Relaxed, less).is_ok()
    }

    /// The tar file of a package's data. It leaves the spool, which so shrinks as dpkg unpacks.
    pub fn take(directory: &Path, package: &Path) -> io::Result<File> {
        let path = directory.join(name_of(package)?);
        let copy = File::open(&path)?;
        fs::remove_file(path).map(|()| copy)
    }
}

/// The name of a package's copy. It changes with the package's content, and with the boot, as no
/// copy is synced.
fn name_of(package: &Path) -> io::Result<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let file = fs::metadata(package)?;
    Ok(format!(
        "{}-{}-{}-{}-{}.{}.tar",
        boot.trim(),
        file.dev(),
        file.ino(),
        file.len(),
        file.ctime(),
        file.ctime_nsec()
    ))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use tempfile::TempDir;
    use test_support::made_by;

    use super::*;

    fn spool() -> (TempDir, Spool) {
        let home = made_by(
            "umask 022; mkdir -p root/DEBIAN; cp /bin/sh root
            printf '%s\\n' 'Package: a' 'Version: 1' 'Architecture: all' >root/DEBIAN/control
            dpkg-deb -Zxz --build root a.deb; dpkg-deb -Znone --build root plain.deb
            dpkg-deb --fsys-tarfile a.deb >a.tar; ln -s a.deb link.deb; head -c -6 a.deb >cut.deb",
        );
        let spool = Spool::create(&home.path().join("spool")).unwrap();
        (home, spool)
    }

    #[test]
    fn gives_once_what_dpkg_deb_would() {
        let (home, spool) = spool();
        spool.read(&home.path().join("a.deb")).unwrap();
        let take = || Spool::take(&spool.directory, &home.path().join("link.deb"));
        let mut copy = Vec::new();
        take().unwrap().read_to_end(&mut copy).unwrap();
        assert!(copy == fs::read(home.path().join("a.tar")).unwrap());
        assert!(take().is_err());
    }

    #[test]
    fn has_nothing_for_a_package_that_changed() {
        let (home, spool) = spool();
        let package = home.path().join("a.deb");
        spool.read(&package).unwrap();
        fs::copy(home.path().join("plain.deb"), &package).unwrap();
        assert!(Spool::take(&spool.directory, &package).is_err());
    }

    #[test]
    fn keeps_nothing_damaged_plain_or_too_large() {
        let (home, spool) = spool();
        spool.read(&home.path().join("cut.deb")).unwrap_err();
        spool.read(&home.path().join("plain.deb")).unwrap();
        let size = fs::metadata(home.path().join("a.tar")).unwrap().len();
        spool.room.store(size - 1, Relaxed);
        let archive = spool.read(&home.path().join("a.deb")).unwrap();
        assert_eq!(archive.payload.code.keys().collect::<Vec<_>>(), ["/sh"]);
        assert_eq!(fs::read_dir(&spool.directory).unwrap().count(), 0);
    }
}
