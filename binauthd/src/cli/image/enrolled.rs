//! The enrolled images, put together from their files' records.

use std::{collections::BTreeMap, fmt};

use binauth_policy::{
    Digest, Edit, Item, Record,
    text::{Escaped, counted},
};
use binauth_service::control::{
    Client,
    protocol::{ImageInUse, Request},
};
use binauth_sources::image;
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::{last_use::LastUses, time};

/// The fewest digits that are taken for the start of an ID, and not for a name.
const MIN_ID_LEN: usize = 6;

#[derive(Serialize)]
pub(super) struct Enrolled {
    /// The digest of the image's configuration, which runtimes show as its ID.
    pub(super) image: Digest,
    /// The first of `names`.
    name: String,
    pub(super) names: Vec<String>,
    id: String,
    pub(super) source: String,
    files: usize,
    /// Unknown for the images of a bundle.
    pub(super) enrolled: Option<Timestamp>,
    /// When a container was last started from it, or now if one is running.
    pub(super) last_used: Option<Timestamp>,
    /// The devices of its containers' overlays.
    #[serde(skip)]
    pub(super) overlays: Vec<u32>,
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
    let (uses, in_use) = (
        LastUses::read(client, false)?,
        client.list::<ImageInUse>(&Request::ImagesInUse)?,
    );
    let images = by_origin.into_iter().map(|(origin, records)| {
        let (id, names) = (
            origin.image_id().unwrap_or(Digest([0; 32])),
            image::names_of(&origin),
        );
        let overlays: Vec<_> = in_use
            .iter()
            .filter(|it| it.id == id)
            .map(|it| it.device)
            .collect();
        let running = (!overlays.is_empty()).then(Timestamp::now);
        Enrolled {
            image: id,
            name: names.first().cloned().unwrap_or_default(),
            names,
            id: origin.id.clone(),
            source: origin.source.clone(),
            files: records.len(),
            enrolled: origin.enrolment_time(),
            last_used: running.or(uses.images.get(&id).copied()),
            overlays,
            records,
        }
    });
    Ok(images.collect())
}

impl Enrolled {
    /// Takes names as runtimes do: the registry and `:latest` may be left out.
    pub(super) fn is_called(&self, wanted: &str) -> bool {
        let digits = wanted.trim_start_matches("sha256:").to_ascii_lowercase();
        let in_registries = self
            .names
            .iter()
            .filter_map(|name| name.split_once("@sha256:"));
        let own = self.image.to_string();
        let mut digests = in_registries.map(|(_, digest)| digest).chain([&*own]);
        let has = |name: &str, wanted| name == wanted || name.ends_with(&format!("/{wanted}"));
        // `docker save` leaves out Docker's own registry.
        let short = wanted
            .trim_start_matches("docker.io/library/")
            .trim_start_matches("docker.io/");
        let mut names = self
            .names
            .iter()
            .flat_map(|name| [name, name.trim_end_matches(":latest")]);
        digits.len() >= MIN_ID_LEN && digests.any(|digest| digest.starts_with(&digits))
            || self.id == wanted
            || names.any(|name| has(name, wanted) || name == short)
    }

    pub(super) fn removal(&self) -> impl Iterator<Item = Edit> {
        self.records.iter().cloned().map(Edit::RemoveFromImage)
    }
}

impl fmt::Display for Enrolled {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, names) = (self.image.to_string(), self.names.join(", "));
        write!(
            out,
            "{id:.12}  {}  {}",
            Escaped(names.as_bytes()),
            counted(self.files, "file")
        )?;
        if let Some(enrolled) = self.enrolled {
            write!(out, "  enrolled {}", time::local(enrolled))?;
        }
        match self.last_used {
            Some(used) => write!(out, "  last used {}", time::local(used)),
            None => write!(out, "  never used"),
        }
    }
}
