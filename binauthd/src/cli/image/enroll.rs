//! `binauth image enroll`.

use std::{ffi::OsString, path::PathBuf, sync::Arc};

use binauth_host::config;
use binauth_policy::{
    Edit, Name, Scope,
    text::{counted, quoted},
};
use binauth_sources::image::{self, Image, Source};

use super::enrolled::Enrolled;
use crate::cli::{
    change::{self, ChangeArgs},
    exit::Stop,
    output::{Output, warn},
    scope,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Enroll {
    /// An OCI layout or archive, a `docker save` archive, - for one on standard input,
    /// docker-daemon:NAME, podman:NAME, containerd:NAME or containerd/NAMESPACE:NAME
    #[arg(required = true, value_name = "IMAGE")]
    sources: Vec<OsString>,
    /// Call the image this, before its own names
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Only under this profile; may be repeated
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<Name>,
    /// Let the program at this path in the image make code of its own; may be repeated
    #[arg(long, value_name = "PATH")]
    jit: Vec<PathBuf>,
    #[command(flatten)]
    change: ChangeArgs,
}

pub(in crate::cli) fn read(sources: &[OsString]) -> anyhow::Result<Vec<Image>> {
    let sources: anyhow::Result<Vec<_>> = sources.iter().map(|it| Source::parse(it)).collect();
    let sources = sources.map_err(|error| Stop::Usage(format!("{error:#}")))?;
    image::read_all(&sources)
}

impl Enroll {
    pub(super) fn run(self, enrolled: Vec<Enrolled>, output: Output) -> anyhow::Result<()> {
        let mut images = read(&self.sources)?;
        let ships = |path: &&PathBuf| {
            images
                .iter()
                .flat_map(|image| &image.records)
                .any(|record| record.path.as_path() == *path)
        };
        if let Some(path) = self.jit.iter().find(|path| !ships(path)) {
            let message = format!(
                "no image has code at {}; give the path with no symbolic link in it",
                quoted(path)
            );
            return Err(Stop::Usage(message).into());
        }
        scope::warn_of_unknown(&self.profiles);
        let scope = |jit| {
            Arc::new(Scope {
                profiles: self.profiles.iter().cloned().collect(),
                jit,
                ..Scope::default()
            })
        };
        let (ordinary, jit) = (scope(false), scope(true));
        let mut edits = Vec::new();
        for old in enrolled.into_iter().filter(|old| old.source == "image") {
            if let Some(new) = images
                .iter_mut()
                .find(|new| new.digest.to_string() == old.image)
            {
                new.inherit_names(old.names)?;
                edits.extend(old.records.into_iter().map(Edit::RemoveFromImage));
            }
        }
        match (self.name, &mut images[..]) {
            (None, _) => {}
            (Some(name), [image]) => image.inherit_names(vec![name])?,
            (Some(_), images) => {
                let message = format!("--name is for one image, and there are {}", images.len());
                return Err(Stop::Usage(message).into());
            }
        }
        for image in &images {
            let (name, files) = (image.names.join(", "), counted(image.records.len(), "file"));
            output.prose(format_args!("{name}: {files} of code."))?;
        }
        for mut record in images.into_iter().flat_map(|image| image.records) {
            let is_jit = self.jit.iter().any(|path| path == record.path.as_path());
            record.scope = Some(if is_jit { &jit } else { &ordinary }.clone());
            edits.push(Edit::AddToImage(record));
        }
        change::submit(edits, &self.change, output)?;
        if config::in_force().is_ok_and(|config| {
            !config
                .profiles
                .iter()
                .any(|profile| profile.settings.containers)
        }) {
            warn(
                "warning: no profile is for containers, so images grant nothing yet. Copy \
                 /usr/share/binauth/profiles/container-host.toml into /etc/binauth/conf.d/ and reload",
            );
        }
        Ok(())
    }
}
