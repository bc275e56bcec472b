//! What the host builds for its kernels, and no package lists: DKMS's modules and kdump's images.

use std::{
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use binauth_host::{inspect::user_writable_part, scan_file};
use binauth_policy::{Origin, Record, module::is_module, software::Purl};
use walkdir::WalkDir;

/// The `source` of their records.
pub const DKMS: &str = "dkms";
pub const KDUMP: &str = "kdump";

const DKMS_TREE: &str = "/var/lib/dkms";
const MODULES: &str = "/lib/modules";
const KDUMP_DIRECTORY: &str = "/var/lib/kdump";

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into()
}

/// The installed modules that are exactly what DKMS built, where only root can change either.
pub fn dkms_modules() -> Vec<Record> {
    let mut records = Vec::new();
    for package in entries(DKMS_TREE.as_ref()) {
        // `kernel-RELEASE-ARCH` leads to `VERSION/RELEASE/ARCH` while that build is installed.
        let links = entries(&package).filter(|link| name(link).starts_with("kernel-"));
        for build in links.filter_map(|link| link.canonicalize().ok()) {
            let mut names = build.ancestors().skip(1).map(name);
            if let (Some(release), Some(version)) = (names.next(), names.next()) {
                let id = Purl::new("generic", DKMS, &name(&package), &version);
                let origin = Origin::new(id.to_string(), DKMS);
                let installed = Path::new(MODULES).join(release);
                records.extend(copies(&build.join("module"), &installed, &origin));
            }
        }
    }
    records
}

/// Each `dkms.conf` says where below `installed` its modules go, and distributions override that.
fn copies(built: &Path, installed: &Path, origin: &Origin) -> Vec<Record> {
    let modules: Vec<_> = entries(built).filter(|path| is_module(path)).collect();
    let files = WalkDir::new(installed).into_iter().flatten();
    let copies = files.filter_map(|file| {
        let is_namesake = |module: &&PathBuf| module.file_name() == Some(file.file_name());
        let original = record(modules.iter().find(is_namesake)?, origin).ok()?;
        let copy = record(file.path(), origin).ok()?;
        (copy.sha256 == original.sha256).then_some(copy)
    });
    copies.collect()
}

/// The images that kdump has made so far.
pub fn kdump_images() -> Vec<Record> {
    let images = entries(KDUMP_DIRECTORY.as_ref());
    let images = images.filter(|path| name(path).starts_with("initrd.img-"));
    images.flat_map(|image| kdump_image(&image)).collect()
}

/// kdump writes `NAME.new`, and then renames it. The record is for the final name.
pub fn kdump_image(path: &Path) -> io::Result<Record> {
    let id = Purl::new("generic", KDUMP, "initramfs", "");
    let made = record(path, &Origin::new(id.to_string(), KDUMP))?;
    let path = made.path.as_path().as_os_str().as_bytes();
    Ok(Record {
        path: path.strip_suffix(b".new").unwrap_or(path).into(),
        ..made
    })
}

fn record(path: &Path, origin: &Origin) -> io::Result<Record> {
    let path = path.canonicalize()?;
    if user_writable_part(&path).is_some() {
        return Err(io::Error::other("users other than root can change it"));
    }
    let (sha256, size) = scan_file::measure(&path)?;
    let origin = origin.clone().into();
    Ok(Record::new(path.into(), sha256, Some(size), origin))
}
