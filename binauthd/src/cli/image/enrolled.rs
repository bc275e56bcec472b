//! The enrolled images, put together from their files' records.

use std::collections::BTreeMap;

use binauth_policy::{Item, Record};
use binauth_service::control::Client;
use binauth_sources::image;
use serde::Serialize;

/// The fewest digits that are taken for the start of an ID, and not for a name.
const MIN_ID_LEN: usize = 6;

#[derive(Serialize)]
pub(super) struct Enrolled {
    /// The digest of the image's configuration, which runtimes show as its ID.
    pub(super) image: String,
    /// The first of `names`.
    name: String,
    pub(super) names: Vec<String>,
    id: String,
    pub(super) source: String,
    pub(super) files: usize,
    #[serde(skip)]
    pub(super) records: Vec<Record>,
}

pub(super) fn enrolled(client: &Client) -> anyhow::Result<Vec<Enrolled>> {
    let mut by_origin = BTreeMap::<_, Vec<Record>>::new();
    for item in client.items()? {
        if let Item::ImageFile(record) = item {
            by_origin
                .entry(record.origin.clone())
                .or_default()
                .push(record);
        }
    }
    Ok(by_origin
        .into_iter()
        .map(|(origin, records)| {
            let attribute = |name| origin.attributes.get(name).cloned().unwrap_or_default();
            Enrolled {
                image: attribute("image"),
                name: attribute("name"),
                names: image::names_of(&origin),
                id: origin.id.clone(),
                source: origin.source.clone(),
                files: records.len(),
                records,
            }
        })
        .collect())
}

impl Enrolled {
    /// Takes names as runtimes do: the registry and `:latest` may be left out.
    pub(super) fn is_called(&self, wanted: &str) -> bool {
        let id = wanted.trim_start_matches("sha256:").to_ascii_lowercase();
        let has = |name: &str, wanted| name == wanted || name.ends_with(&format!("/{wanted}"));
        // `docker save` leaves out Docker's own registry.
        let short = wanted
            .trim_start_matches("docker.io/library/")
            .trim_start_matches("docker.io/");
        let mut names = self
            .names
            .iter()
            .flat_map(|name| [name, name.trim_end_matches(":latest")]);
        id.len() >= MIN_ID_LEN && self.image.starts_with(&id)
            || self.id == wanted
            || names.any(|name| has(name, wanted) || name == short)
    }
}
