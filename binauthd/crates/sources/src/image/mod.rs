//! Container images, streamed: what code they ship. Nothing is unpacked.

mod blobs;
mod layer;
mod manifest;
mod members;
mod names;
mod source;
#[cfg(test)]
mod tests;

use std::{fs::File, sync::Arc};

use anyhow::{Context, ensure};
use binauth_policy::{Digest, Record, text::Escaped};
use indicatif::ProgressBar;

use self::{blobs::Blobs, layer::Tree, manifest::Listed};
pub use names::names_of;
pub use source::Source;

#[derive(Debug)]
pub struct Image {
    /// Of the configuration: the ID that podman and docker show.
    pub digest: Digest,
    /// Never empty: an image without a name takes that of its source.
    pub names: Vec<String>,
    /// Its code, by absolute path inside the image.
    pub records: Vec<Record>,
}

impl Image {
    /// Gives it these names too, before its own.
    pub fn inherit_names(&mut self, mut names: Vec<String>) -> anyhow::Result<()> {
        names::extend(&mut names, self.names.drain(..));
        let origin = Arc::new(names::origin(self.digest, &names)?);
        for record in &mut self.records {
            record.origin = origin.clone();
        }
        self.names = names;
        Ok(())
    }
}

/// Every image in `sources`. One that several of them hold comes once, with all its names.
pub fn read_all(sources: &[Source], progress: &ProgressBar) -> anyhow::Result<Vec<Image>> {
    let mut images: Vec<Image> = Vec::new();
    for source in sources {
        for mut image in read(source, progress)? {
            if let Some(index) = images.iter().position(|it| it.digest == image.digest) {
                image.inherit_names(images.remove(index).names)?;
            }
            images.push(image);
        }
    }
    Ok(images)
}

/// Every image in `source`, or none if any is damaged.
fn read(source: &Source, progress: &ProgressBar) -> anyhow::Result<Vec<Image>> {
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
        Source::Containerd { namespace, name } => {
            let mut arguments = vec!["--namespace", namespace, "images", "export"];
            arguments.extend(source::ctr_has_local().then_some("--local"));
            arguments.extend(["-", name]);
            source::export("ctr", &arguments, load)
        }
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
    let origin = Arc::new(names::origin(image.digest, &image.names)?);
    let records = tree.records(&origin);
    records.iter().try_for_each(Record::validate)?;
    Ok(Image {
        digest: image.digest,
        names: image.names,
        records,
    })
}
