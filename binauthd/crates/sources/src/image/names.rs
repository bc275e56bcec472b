//! An image's names, and how its records keep them.

use anyhow::{Context, ensure};
use binauth_policy::{Digest, Origin, image, software::Purl};

/// The attribute with the first name.
const NAME: &str = "name";
/// The attribute with the others, as a JSON list.
const OTHER_NAMES: &str = "other_names";
/// In bytes. With the rest of the origin, they must fit into a record.
const MAX_OTHER_NAMES: usize = 2800;

/// Adds those that are new. Docker's manifest repeats a name without its default registry.
pub(super) fn extend(names: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for name in more {
        if names
            .iter()
            .all(|known| image::qualified(known) != image::qualified(&name))
        {
            names.push(name);
        }
    }
}

pub fn names_of(origin: &Origin) -> Vec<String> {
    let others = origin.attributes.get(OTHER_NAMES);
    let others: Option<Vec<String>> = others.and_then(|json| serde_json::from_str(json).ok());
    let first = origin.attributes.get(NAME).cloned();
    first
        .into_iter()
        .chain(others.unwrap_or_default())
        .collect()
}

/// The version is the image's ID, which unlike a manifest's digest survives saving and loading.
pub(super) fn origin(digest: Digest, names: &[String]) -> anyhow::Result<Origin> {
    let (name, others) = names.split_first().context("it has no name")?;
    let reference = name.split('@').next().unwrap_or(name);
    let repository = image::repository_of(name);
    let tag = reference[repository.len()..].trim_start_matches(':');
    let last = repository.rsplit('/').find(|part| !part.is_empty());
    let last = last.unwrap_or("image").to_lowercase();
    let mut purl = Purl::new("oci", "", &last, &format!("sha256:{digest}")).with("tag", tag);
    if repository.contains('/') {
        purl = purl.with("repository_url", repository);
    }
    let mut origin = Origin::new(purl.to_string(), image::BY_HAND);
    origin.attributes.extend([
        (image::ID.into(), digest.to_string()),
        (NAME.into(), name.clone()),
    ]);
    if !others.is_empty() {
        let others = serde_json::to_string(others)?;
        ensure!(
            others.len() <= MAX_OTHER_NAMES,
            "the {} names of image {:.12} exceed {MAX_OTHER_NAMES} bytes; revoke it if it is \
             enrolled, and enrol it under fewer",
            names.len(),
            digest.to_string()
        );
        origin.attributes.insert(OTHER_NAMES.into(), others);
    }
    Ok(origin)
}
