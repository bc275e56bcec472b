//! IDs for software that no package manager knows.

use std::{os::unix::ffi::OsStrExt, path::Path};

use super::Purl;
use crate::policy::Digest;

/// What the administrator says about the software being enrolled.
#[derive(Debug, Default)]
pub(crate) struct Naming {
    pub(crate) vendor_url: Option<String>,
    pub(crate) product: Option<String>,
    pub(crate) salt: Option<String>,
}

impl Naming {
    /// The ID of the file or tree at `path`. Its `uid` tells apart products that share a name;
    /// without a salt of the administrator's, the directory does that.
    pub(crate) fn generic_id(&self, path: &Path) -> Purl {
        let file_name = path.file_name().unwrap_or("root".as_ref());
        let short_name = String::from_iter(file_name.to_string_lossy().chars().take(64));
        let product = self.product.as_deref().unwrap_or(&short_name);
        let url = self.vendor_url.as_deref().unwrap_or("local");
        let host = url.split_once("://").map_or(url, |(_, rest)| rest);
        let host = host.split('/').next().unwrap_or(host);
        let directory = path.parent().unwrap_or(path).as_os_str().as_bytes();
        let salt = self.salt.as_ref().map_or(directory, String::as_bytes);
        let parts = [
            url.as_bytes(),
            product.as_bytes(),
            file_name.as_bytes(),
            salt,
        ];
        let uid = Digest::of(&parts.join(&0)).to_string();
        Purl::new("generic", host, product, "").with("uid", &uid[..16])
    }
}
