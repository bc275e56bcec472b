//! `binauth image prune`.

use binauth_host::containers::Store;
use binauth_policy::image::{BY_HAND, BY_SIGNATURE};
use jiff::Timestamp;

use super::enrolled::Enrolled;
use crate::cli::{
    change::{self, ChangeArgs},
    output::Output,
    time,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Prune {
    /// Only those that were enrolled and last used longer ago than this, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = time::moment)]
    older_than: Timestamp,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Prune {
    pub(super) fn run(self, mut images: Vec<Enrolled>, output: Output) -> anyhow::Result<()> {
        let stores = Store::known_with_users();
        images.retain(|image| {
            // A bundle's images go with the next bundle.
            [BY_HAND, BY_SIGNATURE].contains(&&*image.source)
                && image.enrolled.max(image.last_used) <= Some(self.older_than)
                && image.overlays.is_empty()
                && !stores.iter().any(|store| store.holds(image.image))
        });
        images.iter().try_for_each(|image| output.prose(image))?;
        let edits = images.iter().flat_map(Enrolled::removal);
        change::submit(edits.collect(), &self.change, output).map(drop)
    }
}
