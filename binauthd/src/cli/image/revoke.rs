//! `binauth image revoke`.

use std::collections::{BTreeMap, HashSet};

use binauth_host::{
    config,
    containers::{Containers, root_device},
    processes,
};
use binauth_policy::{
    image::set_revoked,
    text::{Escaped, quoted},
};

use super::enrolled::Enrolled;
use crate::cli::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    revoke::end,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Revoke {
    /// A name, or the start of an image's ID or of its digest in a registry
    #[arg(required = true)]
    images: Vec<String>,
    /// End the containers that still run them
    #[arg(long)]
    kill: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Revoke {
    pub(super) fn run(self, enrolled: Vec<Enrolled>, output: Output) -> anyhow::Result<Outcome> {
        let is_unknown = |name: &&String| !enrolled.iter().any(|image| image.is_called(name));
        let unknown: Vec<_> = self.images.iter().filter(is_unknown).collect();
        for name in &unknown {
            warn(format_args!("no enrolled image is called {}", quoted(name)));
        }
        // A bundle and the administrator may each have enrolled one image, under other names.
        let is_called = |image: &&Enrolled| self.images.iter().any(|name| image.is_called(name));
        let ids: HashSet<_> = enrolled
            .iter()
            .filter(is_called)
            .map(|it| &it.image)
            .collect();
        let chosen: Vec<_> = enrolled
            .iter()
            .filter(|it| ids.contains(&it.image))
            .collect();
        // Otherwise its signature would enrol it again at the next start.
        let has_rules = config::in_force().is_ok_and(|config| !config.signed_images.is_empty());
        let notes = ids
            .iter()
            .filter(|_| has_rules)
            .map(|&&id| set_revoked(id, true));
        let edits = chosen.iter().flat_map(|image| image.removal()).chain(notes);
        change::submit(edits.collect(), &self.change, output)?;

        for (name, pids) in containers_of(&chosen) {
            let name = Escaped(name.as_bytes());
            if self.kill && !self.change.dry_run {
                // The first takes the others along, so they may have gone already.
                pids.into_iter().for_each(|pid| _ = end(pid));
                warn(format_args!("ended the container {name}"));
            } else {
                warn(format_args!(
                    "the container {name} still runs it; --kill ends that"
                ));
            }
        }
        Ok(Outcome::success_if(unknown.is_empty()))
    }
}

/// The running containers that were made from one of these, by name, with their processes.
fn containers_of(images: &[&Enrolled]) -> BTreeMap<String, Vec<i32>> {
    let (mut known, mut found) = (Containers::default(), BTreeMap::<_, Vec<_>>::new());
    for pid in processes::pids() {
        if let Some(root) = root_device(pid)
            && images.iter().any(|image| image.overlays.contains(&root.0))
        {
            let container = processes::cgroup(pid)
                .ok()
                .and_then(|it| known.identify(&it));
            let name = container.map_or(format!("on {root}"), |it| it.name.unwrap_or(it.id));
            found.entry(name).or_default().push(pid);
        }
    }
    found
}
