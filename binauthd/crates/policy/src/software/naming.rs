//! IDs for software that no package manager knows.

use std::{os::unix::ffi::OsStrExt, path::Path};

use super::Purl;
use crate::Digest;

/// What the administrator says about the software being enrolled.
#[derive(Debug, Default, PartialEq, Eq, clap::Args)]
pub struct Naming {
    /// The vendor's web address, for the generic software ID
    #[arg(long, value_name = "URL", conflicts_with = "id")]
    vendor_url: Option<String>,
    /// The product's name, for the generic software ID [default: the file or directory name]
    #[arg(long, value_name = "NAME", conflicts_with = "id", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    product: Option<String>,
    /// Tells apart products of one name, in the generic software ID [default: the parent directory]
    #[arg(long, value_name = "TEXT", conflicts_with = "id")]
    salt: Option<String>,
}

impl Naming {
    /// The ID of the file or tree at `path`. Its `uid` tells apart products that share a name;
    /// without a salt of the administrator's, the directory does that.
    pub fn generic_id(&self, path: &Path) -> Purl {
        let file_name = path.file_name().unwrap_or("root".as_ref());
        let short_name: String = file_name.to_string_lossy().chars().take(64).collect();
        let product = self.product.as_deref().unwrap_or(&short_name);
        let url = self.vendor_url.as_deref().unwrap_or("local");
        let directory = path.parent().unwrap_or(path).as_os_str().as_bytes();
        let salt = self.salt.as_ref().map_or(directory, String::as_bytes);
        let parts = [
            url.as_bytes(),
            product.as_bytes(),
            file_name.as_bytes(),
            salt,
        ];
        let uid = Digest::of(&parts.join(&0)).to_string();
        Purl::new("generic", host(url), product, "").with("uid", &uid[..16])
    }

    /// Whether `id` is what the file at `path` gets if nobody names it.
    pub fn is_made_up(id: &str, path: &Path) -> bool {
        id.starts_with("pkg:generic/local/")
            && path
                .ancestors()
                .any(|root| Self::default().generic_id(root).to_string() == id)
    }

    /// The administrator's word counts for more than what a file says of itself.
    pub fn amend(&self, mut id: Purl) -> Purl {
        if let Some(url) = &self.vendor_url {
            id.vendor = host(url).into();
        }
        id.name = self.product.clone().unwrap_or(id.name);
        id
    }
}

fn host(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.split('/').next().unwrap_or(rest)
}
