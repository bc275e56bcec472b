//! Container images, streamed: what code they ship. Nothing is unpacked.

mod blobs;
mod layer;
mod manifest;
mod members;
mod source;
#[cfg(test)]
mod tests;

use std::{fs::File, sync::Arc};

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
pub(crate) use source::Source;

use self::{blobs::Blobs, layer::Tree, manifest::Listed};
use crate::{
    policy::{Digest, Origin, Record},
    software::Purl,
    text::Escaped,
};

#[derive(Debug)]
pub(crate) struct Image {
    /// Of the configuration: the ID that podman and docker show.
    pub(crate) digest: Digest,
    /// Never empty: an image without a name takes that of its source.
    pub(crate) names: Vec<String>,
    /// Its code, by absolute path inside the image.
    pub(crate) records: Vec<Record>,
}

/// Every image in `source`, or none if any is damaged.
pub(crate) fn read(source: &Source, progress: &ProgressBar) -> anyhow::Result<Vec<Image>> {
    let attempt = || {
        let mut blobs = open(source, progress)?;
        let listed = manifest::list(&mut blobs, &source.default_name())?;
        (listed.into_iter())
            .map(|image| assemble(image, &mut blobs))
            .collect::<anyhow::Result<_>>()
    };
    attempt().with_context(|| format!("cannot read the image {source}"))
}

fn open(source: &Source, progress: &ProgressBar) -> anyhow::Result<Blobs> {
    let load = |export: &mut dyn std::io::Read| Blobs::from_archive(export, progress);
    match source {
        Source::Path(path) if path.is_dir() => Ok(Blobs::in_directory(path, progress)),
        Source::Path(path) => {
            let mut file = File::open(path)?;
            progress.inc_length(file.metadata()?.len());
            load(&mut file)
        }
        // Saving in the OCI format would rewrite the configuration, and so change the ID.
        Source::Podman(name) => source::export(
            "podman",
            &["save", "--quiet", "--format=docker-archive", name],
            load,
        ),
        Source::Containerd { namespace, name } => source::export(
            "ctr",
            &["--namespace", namespace, "images", "export", "-", name],
            load,
        ),
    }
}

fn assemble(image: Listed, blobs: &mut Blobs) -> anyhow::Result<Image> {
    ensure!(
        image.layers.len() == image.diff_ids.len(),
        "its manifest has {} layers and its configuration {}",
        image.layers.len(),
        image.diff_ids.len()
    );
    let mut tree = Tree::default();
    for (reference, diff_id) in image.layers.iter().zip(image.diff_ids) {
        let blob = blobs.get(reference)?;
        let named = || format!("the layer {}", Escaped(reference.name.as_bytes()));
        let layer = blob.layer().with_context(named)?;
        ensure!(
            layer.diff_id == diff_id,
            "{} does not match the digest in the image's configuration",
            named()
        );
        (layer.apply_to(&mut tree, &blobs.budget)).with_context(named)?;
    }
    let origin = Arc::new(origin(image.digest, &image.names[0]));
    let records = tree.records(&origin);
    records.iter().try_for_each(Record::validate)?;
    Ok(Image {
        digest: image.digest,
        names: image.names,
        records,
    })
}

/// The version is the image's ID, which unlike a manifest's digest survives saving and loading.
fn origin(digest: Digest, name: &str) -> Origin {
    let reference = name.split('@').next().unwrap_or(name);
    let (repository, tag) = (reference.rsplit_once(':'))
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((reference, ""));
    let last = repository.rsplit('/').find(|part| !part.is_empty());
    let last = last.unwrap_or("image").to_lowercase();
    let mut purl = Purl::new("oci", "", &last, &format!("sha256:{digest}")).with("tag", tag);
    if repository.contains('/') {
        purl = purl.with("repository_url", repository);
    }
    let mut origin = Origin::new(purl.to_string(), "image");
    origin.attributes.extend([
        ("image".into(), digest.to_string()),
        ("name".into(), name.into()),
    ]);
    origin
}
