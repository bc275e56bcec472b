//! Container images, streamed: what code they ship. Nothing is unpacked.

mod blobs;
mod layer;
mod manifest;
mod members;
mod names;
mod registry;
mod source;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    io::{self, PipeReader},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use anyhow::{Context, ensure};
use binauth_host::{
    child::{self, Child, Parent},
    confine,
};
use binauth_policy::{Digest, Origin, Record, text::Escaped};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use self::{blobs::Blobs, layer::Tree, manifest::Listed};
pub use names::names_of;
pub use registry::{Remote, serve as serve_registry};
pub use source::Source;

/// For a source with a million files of code.
const MAX_ANSWER_LEN: u64 = 1 << 30;

#[derive(Debug, Serialize, Deserialize)]
pub struct Image {
    /// The digest of its configuration: the ID that podman and docker show.
    pub digest: Digest,
    /// Never empty: an image without a name takes that of its source.
    pub names: Vec<String>,
    /// The digests of its manifest, and of the indexes that led to that.
    manifests: Vec<Digest>,
    /// Its code, by absolute path inside the image.
    pub records: Vec<Record>,
}

impl Image {
    /// Gives it these names too, before its own.
    pub fn inherit_names(&mut self, mut names: Vec<String>) -> anyhow::Result<()> {
        names::extend(&mut names, self.names.drain(..));
        self.set_origin(names::origin(self.digest, &names)?);
        self.names = names;
        Ok(())
    }

    /// The same, after its own.
    pub fn add_names(&mut self, names: Vec<String>) -> anyhow::Result<()> {
        let own = std::mem::replace(&mut self.names, names);
        self.inherit_names(own)
    }

    /// Says how it came to be enrolled. This comes after any change of its names.
    pub fn set_source(
        &mut self,
        source: &str,
        attributes: &[(&str, String)],
    ) -> anyhow::Result<()> {
        let mut origin = names::origin(self.digest, &self.names)?;
        origin.source = source.into();
        origin.attributes.extend(
            attributes
                .iter()
                .map(|(name, value)| (name.to_string(), value.clone())),
        );
        self.set_origin(origin);
        Ok(())
    }

    fn set_origin(&mut self, origin: Origin) {
        let origin = Arc::new(origin);
        for record in &mut self.records {
            record.origin = origin.clone();
        }
    }
}

/// Every image in `sources`. One that several of them hold comes once, with all its names.
pub fn read_all(sources: &[Source]) -> anyhow::Result<Vec<Image>> {
    let mut images: Vec<Image> = Vec::new();
    for source in sources {
        for mut image in read(source).with_context(|| format!("cannot read the image {source}"))? {
            if let Some(index) = images.iter().position(|it| it.digest == image.digest) {
                image.inherit_names(images.remove(index).names)?;
            }
            images.push(image);
        }
    }
    Ok(images)
}

/// Every image in `source`, or none if any is damaged. An unprivileged child unpacks them.
fn read(source: &Source) -> anyhow::Result<Vec<Image>> {
    let in_child = |archive: Stdio, directory: Option<&PathBuf>| {
        let mut command = Parent::Cli.command("image");
        command.args(["--", &source.default_name()]).args(directory);
        let (images, _) =
            Child::spawn(command, archive, None)?.receive::<Result<_, String>>(MAX_ANSWER_LEN)?;
        images.map_err(anyhow::Error::msg)
    };
    let load = |export: PipeReader| in_child(export.into(), None);
    match source {
        Source::Path(path) if path.is_dir() => in_child(Stdio::null(), Some(path)),
        Source::Path(path) => in_child(File::open(path)?.into(), None),
        Source::Input => in_child(Stdio::inherit(), None),
        Source::Registry(remote) => {
            let mut images: Vec<Image> = source::pipe(remote.export()?, load)?;
            for image in &mut images {
                let top = image.manifests.first().copied();
                let top = top.filter(|&top| remote.digest().is_none_or(|asked| asked == top));
                let top = top.context("the registry gave another image")?;
                image.add_names(vec![format!("{}@sha256:{top}", remote.repository())])?;
            }
            Ok(images)
        }
        Source::Docker(name) => source::export("docker", &["save", name], load),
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

/// The child's part: reads the images of `directory`, or else of the archive on standard input.
pub fn serve(
    default_name: &str,
    directory: Option<&Path>,
    progress: &ProgressBar,
) -> io::Result<()> {
    let opened = directory.map(|directory| Blobs::in_directory(directory, progress));
    // FUSE may tell only the user who mounted it.
    progress.inc_length(rustix::fs::fstat(io::stdin())?.st_size as u64);
    confine::to_open_files()?;
    let blobs = opened.unwrap_or_else(|| Blobs::from_archive(io::stdin().lock(), progress));
    let images = blobs.and_then(|blobs| assemble_all(blobs, default_name));
    progress.finish_and_clear();
    child::send(&images.map_err(child::describe), &[])
}

fn assemble_all(mut blobs: Blobs, default_name: &str) -> anyhow::Result<Vec<Image>> {
    let listed = manifest::list(&mut blobs, default_name)?;
    listed
        .into_iter()
        .map(|image| assemble(image, &mut blobs))
        .collect()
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
        layer
            .apply_to(&mut tree, &blobs.budget)
            .with_context(named)?;
    }
    let origin = Arc::new(names::origin(image.digest, &image.names)?);
    let records = tree.records(&origin);
    records.iter().try_for_each(Record::validate)?;
    Ok(Image {
        digest: image.digest,
        names: image.names,
        manifests: image.manifests,
        records,
    })
}
