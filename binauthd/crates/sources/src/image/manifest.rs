//! Which images a layout or archive holds, by its `index.json` and Docker's `manifest.json`.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use binauth_policy::{Digest, text::Escaped};
use serde::{Deserialize, de::DeserializeOwned};

use super::blobs::{Blobs, Reference};

const MAX_NESTING: usize = 8;
const MAX_MANIFESTS: usize = 4096;
const MAX_NAME: usize = 255;

pub(super) struct Listed {
    pub(super) digest: Digest,
    pub(super) names: Vec<String>,
    pub(super) manifests: Vec<Digest>,
    pub(super) layers: Vec<Reference>,
    pub(super) diff_ids: Vec<Digest>,
}

/// An index or a manifest. Go writes an empty list as `null`.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: u64,
    platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Configuration {
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<String>>,
}

fn sha256(text: &str) -> anyhow::Result<Digest> {
    let digest = text
        .strip_prefix("sha256:")
        .and_then(|hex| hex.parse().ok());
    digest.with_context(|| format!("\"{}\" is not a SHA-256 digest", Escaped(text.as_bytes())))
}

/// This host's architecture, as Go names it.
pub(super) fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

impl Descriptor {
    fn reference(&self) -> anyhow::Result<Reference> {
        let digest = sha256(&self.digest)?;
        Ok(Reference {
            name: format!("blobs/sha256/{digest}"),
            digest: Some(digest),
            size: Some(self.size),
        })
    }

    fn annotation(&self, key: &str) -> Option<&String> {
        self.annotations.as_ref()?.get(key)
    }

    /// A layout may give only a tag, and leave the rest to its own name.
    fn name(&self, default_name: &str) -> Option<String> {
        let name = self.annotation("io.containerd.image.name").cloned();
        name.or_else(
            || match self.annotation("org.opencontainers.image.ref.name")? {
                name if name.contains([':', '/']) => Some(name.clone()),
                tag => Some(format!("{default_name}:{tag}")),
            },
        )
    }

    fn is_attestation(&self) -> bool {
        self.annotation("vnd.docker.reference.type").is_some()
            || self
                .platform
                .as_ref()
                .is_some_and(|platform| platform.os == "unknown")
    }

    fn runs_here(&self) -> bool {
        self.platform.as_ref().is_none_or(|platform| {
            platform.os == "linux" && platform.architecture == architecture()
        })
    }
}

/// Docker's manifest has no digests, but most of its names hold one.
fn by_name(name: &str) -> Reference {
    let last = name.rsplit(['/', ':']).next().unwrap_or(name);
    Reference {
        name: name.into(),
        digest: last.trim_end_matches(".json").parse().ok(),
        size: None,
    }
}

/// A blob that a manifest or an index refers to.
pub(super) struct Part {
    pub(super) digest: Digest,
    pub(super) size: u64,
    pub(super) is_manifest: bool,
}

/// What [`list`] needs of the parts of a manifest or an index.
pub(super) fn parts(document: &[u8]) -> anyhow::Result<Vec<Part>> {
    let document: Document = serde_json::from_slice(document).context("its manifest is damaged")?;
    let is_manifest = document.manifests.is_some();
    let entries = match document.manifests {
        Some(entries) => for_this_host(entries)?,
        None => document
            .config
            .into_iter()
            .chain(document.layers.into_iter().flatten())
            .collect(),
    };
    let part = |entry: Descriptor| {
        Ok(Part {
            digest: sha256(&entry.digest)?,
            size: entry.size,
            is_manifest,
        })
    };
    entries.into_iter().map(part).collect()
}

fn for_this_host(mut entries: Vec<Descriptor>) -> anyhow::Result<Vec<Descriptor>> {
    entries.retain(|entry| !entry.is_attestation());
    // A lone image is taken whatever its platform, as it may be meant for a bundle for other hosts.
    if entries.len() > 1 {
        entries.retain(Descriptor::runs_here);
        ensure!(
            !entries.is_empty(),
            "it has no image for linux/{}",
            architecture()
        );
    }
    Ok(entries)
}

pub(super) fn list(blobs: &mut Blobs, default_name: &str) -> anyhow::Result<Vec<Listed>> {
    let mut listing = Listing {
        blobs,
        default_name,
        images: Vec::new(),
        visited: 0,
        path: Vec::new(),
    };
    let index: Option<Document> = listing.top_level("index.json")?;
    let saved: Option<Vec<Saved>> = listing.top_level("manifest.json")?;
    ensure!(
        index.is_some() || saved.is_some(),
        "it has no index.json or manifest.json, so it is neither an OCI layout nor from `docker save`"
    );
    let manifests = index.and_then(|index| index.manifests);
    listing.index(manifests.unwrap_or_default(), None, 0)?;
    listing.path.clear();
    // Newer archives have both, and some leave tags, or images without one, out of the index.
    for image in saved.unwrap_or_default() {
        let layers = image.layers.iter().flatten().map(|name| by_name(name));
        let names = image.repo_tags.unwrap_or_default();
        listing.add(&by_name(&image.config), layers.collect(), names)?;
    }
    ensure!(!listing.images.is_empty(), "it holds no container image");
    for image in &mut listing.images {
        if image.names.is_empty() {
            image.names.push(default_name.into());
        }
    }
    Ok(listing.images)
}

struct Listing<'a> {
    blobs: &'a mut Blobs,
    default_name: &'a str,
    images: Vec<Listed>,
    visited: usize,
    /// The digests of the indexes and the manifest that lead to the image at hand.
    path: Vec<Digest>,
}

impl Listing<'_> {
    fn top_level<T: DeserializeOwned>(&mut self, name: &str) -> anyhow::Result<Option<T>> {
        let parsed = self
            .blobs
            .find(name)
            .and_then(|blob| blob.map(|blob| blob.json()).transpose());
        parsed.with_context(|| format!("cannot read {name}"))
    }

    fn document<T: DeserializeOwned>(&mut self, at: &Reference) -> anyhow::Result<(Digest, T)> {
        self.visited += 1;
        ensure!(
            self.visited <= 2 * MAX_MANIFESTS,
            "it lists more than {MAX_MANIFESTS} images"
        );
        let blob = self.blobs.get(at)?;
        let unreadable = || format!("cannot read {}", Escaped(at.name.as_bytes()));
        Ok((blob.digest, blob.json().with_context(unreadable)?))
    }

    fn index(
        &mut self,
        entries: Vec<Descriptor>,
        name: Option<&String>,
        depth: usize,
    ) -> anyhow::Result<()> {
        ensure!(
            depth <= MAX_NESTING,
            "its indexes nest more than {MAX_NESTING} deep"
        );
        let before = self.visited;
        for entry in for_this_host(entries)? {
            let reference = entry.reference()?;
            // A store keeps only one of the variants that an index lists for an architecture.
            let is_variant = entry
                .platform
                .as_ref()
                .is_some_and(|on| !on.variant.is_empty());
            if is_variant && self.visited > before && self.blobs.find(&reference.name)?.is_none() {
                continue;
            }
            let name = name.cloned().or_else(|| entry.name(self.default_name));
            let (digest, document): (_, Document) = self.document(&reference)?;
            self.path.truncate(depth);
            self.path.push(digest);
            let layers = document.layers.unwrap_or_default();
            match (document.manifests, document.config) {
                (Some(entries), _) => self.index(entries, name.as_ref(), depth + 1)?,
                (None, Some(config)) if is_image(&config, &layers) => {
                    let layers = layers.iter().map(Descriptor::reference);
                    let layers = layers.collect::<Result<_, _>>()?;
                    self.add(
                        &config.reference()?,
                        layers,
                        name.into_iter().collect::<Vec<_>>(),
                    )?;
                }
                (None, Some(_)) => {}
                (None, None) => bail!("{} is neither a manifest nor an index", reference.name),
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        config: &Reference,
        layers: Vec<Reference>,
        names: Vec<String>,
    ) -> anyhow::Result<()> {
        ensure!(
            names.iter().all(|name| name.len() <= MAX_NAME),
            "an image's name exceeds {MAX_NAME} bytes"
        );
        let (digest, Configuration { rootfs }) = self.document(config)?;
        if let Some(known) = self.images.iter_mut().find(|image| image.digest == digest) {
            super::names::extend(&mut known.names, names);
            return Ok(());
        }
        layers
            .iter()
            .try_for_each(|layer| self.blobs.budget.spend(layer.name.len()))?;
        let diff_ids = rootfs.diff_ids.iter().flatten().map(|id| sha256(id));
        self.images.push(Listed {
            digest,
            names,
            manifests: self.path.clone(),
            layers,
            diff_ids: diff_ids.collect::<Result<_, _>>()?,
        });
        Ok(())
    }
}

/// Signatures, SBOMs and charts have manifests too.
fn is_image(config: &Descriptor, layers: &[Descriptor]) -> bool {
    let types = [
        "application/vnd.oci.image.config.v1+json",
        "application/vnd.docker.container.image.v1+json",
    ];
    types.contains(&&*config.media_type)
        && (layers.is_empty() || layers.iter().any(|layer| layer.media_type.contains(".tar")))
}
