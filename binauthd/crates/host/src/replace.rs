//! Replaces a file in one step, so that a failure leaves the old one whole.

use std::{
    fs::{File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::Path,
};

use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};
use tempfile::NamedTempFile;

/// The kernel's limit on an extended attribute, and on the list of their names.
const XATTR_MAX: usize = 64 << 10;

/// Has `write` fill a new file, which then takes the place of `path`. It gets the owner, mode and
/// extended attributes of `model`, which hold set-ID bits, capabilities, ACLs and labels.
pub fn replace<E: From<io::Error>>(
    path: &Path,
    model: Option<&File>,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    let mut new = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    write(new.as_file_mut())?;
    match model {
        Some(model) => copy_metadata(model, new.as_file())?,
        None => new
            .as_file()
            .set_permissions(Permissions::from_mode(0o644))?,
    }
    new.as_file().sync_all()?;
    new.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

/// In this order, because a change of owner clears capabilities and set-ID bits.
fn copy_metadata(old: &File, new: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    fchown(new, Some(metadata.uid()), Some(metadata.gid()))?;
    let (mut names, mut value) = (vec![0; XATTR_MAX], vec![0; XATTR_MAX]);
    // A filesystem without extended attributes fails to list them.
    let len = flistxattr(old, &mut names[..]).unwrap_or(0);
    for name in names[..len].split(|&byte| byte == 0) {
        // IMA's and EVM's describe the old content.
        if !matches!(name, b"" | b"security.ima" | b"security.evm") {
            let len = fgetxattr(old, name, &mut value[..])?;
            fsetxattr(new, name, &value[..len], XattrFlags::empty())?;
        }
    }
    new.set_permissions(metadata.permissions())
}
