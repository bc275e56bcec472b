//! `binauth image`.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsString,
    path::PathBuf,
    sync::Arc,
};

use binauth_host::config;
use binauth_policy::{
    Edit, Item, Name, Record, Scope,
    text::{Escaped, counted, quoted},
};
use binauth_service::control::Client;
use binauth_sources::image::{self, Image, Source};
use serde::Serialize;

use super::{
    change::{self, ChangeArgs},
    exit::{Outcome, Stop},
    output::{Output, warn},
    scope,
};

/// The fewest digits that are taken for the start of an ID, and not for a name.
const MIN_ID_LEN: usize = 6;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Let containers run what these images ship
    Enroll(Enroll),
    /// Print the enrolled images
    List,
    /// Withdraw images. Files that another enrolled image has at the same path still run
    Revoke {
        /// A name, or the start of an image's ID
        #[arg(required = true)]
        images: Vec<String>,
        #[command(flatten)]
        change: ChangeArgs,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Enroll {
    /// An OCI layout or archive, a `docker save` archive, podman:NAME, containerd:NAME or
    /// containerd/NAMESPACE:NAME
    #[arg(required = true, value_name = "IMAGE")]
    sources: Vec<OsString>,
    /// Only under this profile; may be repeated
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<Name>,
    /// Let the program at this path in the image make code of its own; may be repeated
    #[arg(long, value_name = "PATH")]
    jit: Vec<PathBuf>,
    #[command(flatten)]
    change: ChangeArgs,
}

#[derive(Serialize)]
struct Enrolled {
    /// The digest of the image's configuration, which runtimes show as its ID.
    image: String,
    /// The first of `names`.
    name: String,
    names: Vec<String>,
    id: String,
    source: String,
    files: usize,
    #[serde(skip)]
    records: Vec<Record>,
}

impl Action {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let enrolled = enrolled(&Client::connect()?)?;
        match self {
            Self::Enroll(command) => command.run(enrolled, output)?,
            Self::List => {
                for image in &enrolled {
                    let (names, files) = (image.names.join(", "), counted(image.files, "file"));
                    let name = Escaped(names.as_bytes());
                    output.item(image, format_args!("{:.12}  {name}  {files}", image.image))?;
                }
            }
            Self::Revoke { images, change } => return revoke(&images, enrolled, change, output),
        }
        Ok(Outcome::Success)
    }
}

fn enrolled(client: &Client) -> anyhow::Result<Vec<Enrolled>> {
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

pub(super) fn read(sources: &[OsString]) -> anyhow::Result<Vec<Image>> {
    let sources: anyhow::Result<Vec<_>> = sources.iter().map(|it| Source::parse(it)).collect();
    let sources = sources.map_err(|error| Stop::Usage(format!("{error:#}")))?;
    image::read_all(&sources)
}

impl Enroll {
    fn run(self, enrolled: Vec<Enrolled>, output: Output) -> anyhow::Result<()> {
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

impl Enrolled {
    /// Takes names as runtimes do: the registry and `:latest` may be left out.
    fn is_called(&self, wanted: &str) -> bool {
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

fn revoke(
    wanted: &[String],
    enrolled: Vec<Enrolled>,
    change: ChangeArgs,
    output: Output,
) -> anyhow::Result<Outcome> {
    let is_unknown = |name: &&String| !enrolled.iter().any(|image| image.is_called(name));
    for name in wanted.iter().filter(is_unknown) {
        warn(format_args!("no enrolled image is called {}", quoted(name)));
    }
    // A bundle and the administrator may each have enrolled one image, under other names.
    let called = enrolled
        .iter()
        .filter(|image| wanted.iter().any(|name| image.is_called(name)));
    let ids: HashSet<_> = called.map(|image| image.image.clone()).collect();
    let chosen = enrolled
        .into_iter()
        .filter(|image| ids.contains(&image.image));
    let edits = chosen
        .flat_map(|image| image.records)
        .map(Edit::RemoveFromImage);
    change::submit(edits.collect(), &change, output)?;
    Ok(Outcome::Success)
}
