//! `binauth image enroll`.

use std::{collections::HashMap, ffi::OsString, path::PathBuf, sync::Arc};

use binauth_host::{config, containers::Store};
use binauth_policy::{
    Edit, Name, Scope,
    image::{BY_HAND, ENROLLED, set_revoked},
    text::{Escaped, counted, quoted},
};
use binauth_sources::image::{self, Image, Source};
use jiff::Timestamp;

use super::enrolled::Enrolled;
use crate::cli::{
    change::{self, ChangeArgs},
    exit::Stop,
    output::{Output, warn},
    scope,
};

/// So that an image's names still fit into a record.
const MAX_DIGESTS: usize = 4;

#[derive(Debug, clap::Args)]
pub(crate) struct Enroll {
    /// An OCI layout or archive, a `docker save` archive, - for one on standard input,
    /// docker://HOST/NAME:TAG, docker-daemon:NAME, podman:NAME, containerd:NAME or containerd/NAMESPACE:NAME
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
    registry: RegistryArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct RegistryArgs {
    /// With =false, take any certificate from a registry, or plain HTTP
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true,
          num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    tls_verify: bool,
}

pub(in crate::cli) fn read(
    sources: &[OsString],
    registry: &RegistryArgs,
) -> anyhow::Result<Vec<Image>> {
    let sources: anyhow::Result<Vec<_>> = sources.iter().map(|it| Source::parse(it)).collect();
    let mut sources = sources.map_err(|error| Stop::Usage(format!("{error:#}")))?;
    for source in &mut sources {
        if let Source::Registry(remote) = source {
            remote.tls_verify = registry.tls_verify;
        }
    }
    image::read_all(&sources)
}

impl Enroll {
    pub(super) fn run(self, enrolled: Vec<Enrolled>, output: Output) -> anyhow::Result<()> {
        let mut images = read(&self.sources, &self.registry)?;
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
        let mut times = HashMap::new();
        for old in enrolled.into_iter().filter(|old| old.source == BY_HAND) {
            if let Some(new) = images.iter_mut().find(|new| new.digest == old.image) {
                new.inherit_names(old.names)?;
                times.extend(old.enrolled.map(|time| (old.image, time)));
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
        let stores = Store::known();
        for image in &mut images {
            // A runtime's archive lacks the digest that the image was pulled by.
            let references = stores
                .iter()
                .flat_map(|store| store.references(image.digest));
            image.add_names(
                references
                    .filter(|name| name.contains('@'))
                    .take(MAX_DIGESTS)
                    .collect(),
            )?;
            let time = times
                .get(&image.digest)
                .copied()
                .unwrap_or_else(Timestamp::now);
            image.set_source(BY_HAND, &[(ENROLLED, format!("{time:.0}"))])?;
            edits.push(set_revoked(image.digest, false));
            let (name, files) = (image.names.join(", "), counted(image.records.len(), "file"));
            output.prose(format_args!(
                "{}: {files} of code.",
                Escaped(name.as_bytes())
            ))?;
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
