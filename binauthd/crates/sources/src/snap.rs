//! Snaps. snapd mounts each revision's image at `/snap/NAME/REVISION`.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Context, bail};
use binauth_policy::{Origin, RawPath, Record, software::Purl};
use indicatif::ProgressBar;

use crate::{
    contents,
    database::output_of,
    record_details::complete,
    transaction::{PROVENANCE, Provenance},
    tree,
};

/// The `source` of their records.
pub const SOURCE: &str = "snap";
const IMAGES: &str = "/var/lib/snapd/snaps";
/// Distributions choose one.
const MOUNT_DIRECTORIES: [&str; 2] = ["/snap", "/var/lib/snapd/snap"];

pub struct Snap {
    pub name: String,
    revision: String,
    pub mount_point: PathBuf,
}

impl Snap {
    /// The snap that `path` belongs to, if snapd has its image. One that is being tried out from a
    /// directory has none.
    pub fn holding(path: &Path) -> Option<Self> {
        MOUNT_DIRECTORIES.iter().find_map(|directory| {
            let mut names = path.strip_prefix(directory).ok()?.iter();
            let (name, revision) = (names.next()?.to_str()?, names.next()?.to_str()?);
            let snap = Self {
                mount_point: [directory, name, revision].iter().collect(),
                name: name.into(),
                revision: revision.into(),
            };
            snap.image().is_file().then_some(snap)
        })
    }

    /// Those among these mount points.
    pub fn among<'a>(points: impl Iterator<Item = &'a Path>) -> Vec<Self> {
        let at = |point| Self::holding(point).filter(|snap| snap.mount_point == point);
        points.filter_map(at).collect()
    }

    fn image(&self) -> PathBuf {
        Path::new(IMAGES).join(format!("{}_{}.snap", self.name, self.revision))
    }

    /// snapd numbers the revisions that no store has signed x1, x2 and so on.
    pub fn provenance(&self) -> Provenance {
        if self.revision.starts_with('x') {
            Provenance::Unsigned
        } else {
            Provenance::Signed
        }
    }

    /// Mounts it unless snapd has. The caller must have a mount namespace of its own.
    pub fn mount(&self) -> anyhow::Result<()> {
        if self.mount_point.join("meta/snap.yaml").exists() {
            return Ok(());
        }
        std::fs::create_dir_all(&self.mount_point)?;
        let mut mount = Command::new("mount");
        mount.args(["--types=squashfs", "--options=ro,nodev,noexec"]);
        let mounted = output_of(mount.args([&self.image(), &self.mount_point]));
        mounted.with_context(|| format!("cannot mount {}", RawPath::from(self.image())))?;
        Ok(())
    }

    /// Of the code in a snap that is mounted.
    pub fn records(&self) -> anyhow::Result<Vec<Record>> {
        let id = Purl::new(SOURCE, "", &self.name, &self.revision).to_string();
        let mut origin = Origin::new(id, SOURCE);
        let provenance = self.provenance().name().into();
        origin.attributes.insert(PROVENANCE.into(), provenance);
        let (origin, root) = (Arc::new(origin), [self.mount_point.clone()]);
        let mut scanned = tree::scan(&root, Some(&origin.id), &ProgressBar::hidden());
        if let Some(file) = scanned.skipped.first() {
            bail!("cannot read {}: {}", file.path, file.reason);
        }
        for record in &mut scanned.records {
            record.origin = origin.clone();
        }
        complete(scanned.records.iter_mut());
        // The rest of the snap works without an archive that cannot be read, and `scan` names that.
        let inside = contents::describe(&mut scanned.records, |_| true);
        Ok([scanned.records, inside.records].concat())
    }
}
