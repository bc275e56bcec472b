//! Enrolled container images. An image is the records that share its origin.

use std::{collections::BTreeSet, sync::Arc};

use binauth_common::{
    container::{Admission, Binding},
    location::Location,
};
use jiff::Timestamp;

use crate::{Digest, Edit, Item, Origin, Policy, Record};

/// The source of an image that `binauth image enroll` took.
pub const BY_HAND: &str = "image";
/// The source of one that its signature enrolled.
pub const BY_SIGNATURE: &str = "image-signature";

/// The attribute with the image's ID, which is the digest of its configuration.
pub const ID: &str = "image";
/// The attribute with the time of its enrolment.
pub const ENROLLED: &str = "enrolled";
/// The attribute with the fingerprint of the signer that enrolled it.
pub const SIGNER: &str = "signer";
/// The attribute with the repository in which that signature was found.
pub const REPOSITORY: &str = "repository";

/// Stands for an image in the kernel's rules.
pub fn key(id: Digest) -> u64 {
    id.words()[0]
}

pub fn location(id: Digest) -> Location {
    Location::image(key(id))
}

pub fn id_of(binding: &Binding) -> Option<Digest> {
    (binding.image != [0; 4]).then(|| Digest::from_words(binding.image))
}

/// The ID of the image whose records count for this container.
pub fn admitted(binding: &Binding) -> Option<Digest> {
    id_of(binding).filter(|_| binding.admission != Admission::NOTHING)
}

impl Origin {
    pub fn image_id(&self) -> Option<Digest> {
        self.attributes.get(ID)?.parse().ok()
    }

    pub fn enrolment_time(&self) -> Option<Timestamp> {
        self.attributes.get(ENROLLED)?.parse().ok()
    }
}

/// A name without its tag and digest.
pub fn repository_of(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name);
    let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    tagged.map_or(name, |(repository, _)| repository)
}

/// With the registry that Docker assumes for a name that has none.
pub fn qualified(name: &str) -> String {
    match name.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => name.into(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    }
}

fn revocation_name(id: Digest) -> String {
    format!("revoked-image:{id}")
}

/// Keeps a signature from enrolling the image again, or lets it.
pub fn set_revoked(id: Digest, is_revoked: bool) -> Edit {
    Edit::SetDocument {
        name: revocation_name(id),
        content: is_revoked.then(|| "true".into()),
    }
}

impl Policy {
    pub fn image_files(&self) -> impl Iterator<Item = &Record> {
        let items = self.items.range(Item::before_image_path(b"")..);
        items.map_while(Item::any_record)
    }

    /// One for each enrolment of an image. This takes a pass over all their files.
    pub fn image_origins(&self) -> BTreeSet<&Arc<Origin>> {
        // Most are shared, and addresses compare faster.
        let mut shared = std::collections::HashSet::new();
        let origins = self.image_files().map(|file| &file.origin);
        origins
            .filter(|it| shared.insert(Arc::as_ptr(it)))
            .collect()
    }

    pub fn is_image_revoked(&self, id: Digest) -> bool {
        crate::Preview::from(self)
            .document(&revocation_name(id))
            .is_some()
    }
}
