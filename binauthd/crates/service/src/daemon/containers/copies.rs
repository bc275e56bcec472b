//! In drift mode no record says what an image shipped. So when a container runs a file that it has
//! copied, linked or given another owner, the layers are searched for that content.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use binauth_host::{files, inspect, sync::lock, sys::release_free_memory};
use binauth_policy::{Digest, RawPath, paths};
use walkdir::WalkDir;

/// A container's start looks for many files, and then there is long no need.
const IDLE: Duration = Duration::from_secs(60);
const MAX_IMAGES: usize = 4096;
const MAX_LOADER_LEN: u64 = 16 << 20;
const GLIBC_LOADER: &str = if cfg!(target_arch = "aarch64") {
    "ld-linux-aarch64.so.1"
} else {
    "ld-linux-x86-64.so.2"
};

/// A layer's files by size, with their digests where those were needed.
type Listing = HashMap<u64, Vec<(PathBuf, Option<Digest>)>>;

#[derive(Default)]
pub(super) struct Copies {
    /// Of the images that have run since the boot. Absent until it is read from its file.
    layers: Mutex<Option<BTreeSet<RawPath>>>,
    listings: Mutex<Listings>,
    /// By the image's key.
    loaders: Mutex<HashMap<u64, Vec<Digest>>>,
}

#[derive(Default)]
struct Listings {
    by_layer: HashMap<PathBuf, Listing>,
    used: Option<Instant>,
}

fn stored() -> BTreeSet<RawPath> {
    let json = fs::read(paths::CONTAINER_LAYERS).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}

fn list(layer: &Path) -> Listing {
    let mut by_size = HashMap::<_, Vec<_>>::new();
    for entry in WalkDir::new(layer)
        .same_file_system(true)
        .into_iter()
        .flatten()
    {
        if let (true, Ok(about)) = (entry.file_type().is_file(), entry.metadata()) {
            by_size
                .entry(about.len())
                .or_default()
                .push((entry.into_path(), None));
        }
    }
    by_size
}

impl Copies {
    pub(super) fn note_layers(&self, layers: Vec<PathBuf>) {
        let mut known = lock(&self.layers);
        let known = known.get_or_insert_with(stored);
        let count = known.len();
        known.extend(layers.into_iter().map(RawPath::from));
        if known.len() > count {
            known.retain(|layer| layer.as_path().exists());
            // Only the next daemon reads it.
            let _ = files::replace(paths::CONTAINER_LAYERS.as_ref(), |file| {
                Ok(serde_json::to_writer(file, known)?)
            });
        }
    }

    /// The content of an image's ELF loaders.
    pub(super) fn loaders(&self, key: u64, layers: &[PathBuf]) -> Vec<Digest> {
        if let Some(known) = lock(&self.loaders).get(&key) {
            return known.clone();
        }
        let machine = std::env::consts::ARCH;
        let multiarch = format!("lib/{machine}-linux-gnu");
        let musl = format!("ld-musl-{machine}.so.1");
        let roots = layers
            .iter()
            .flat_map(|layer| [layer.clone(), layer.join("usr")]);
        let directories =
            roots.flat_map(|root| ["lib", "lib64", &multiarch].map(|name| root.join(name)));
        let paths = directories
            .flat_map(|directory| [GLIBC_LOADER, &musl].map(|name| directory.join(name)));
        let files = paths.flat_map(|path| inspect::open_regular(&path));
        let digests = files.flat_map(|file| Digest::read(file.take(MAX_LOADER_LEN)));
        let found: Vec<_> = digests.map(|(digest, _)| digest).collect();
        let mut known = lock(&self.loaders);
        if known.len() >= MAX_IMAGES {
            known.clear();
        }
        known.entry(key).or_insert(found).clone()
    }

    /// Whether these layers have the content or, if none are given, any that have been noted.
    pub(super) fn find(&self, layers: Option<Vec<PathBuf>>, digest: Digest, size: u64) -> bool {
        let layers = layers.unwrap_or_else(|| {
            let mut known = lock(&self.layers);
            known
                .get_or_insert_with(stored)
                .iter()
                .map(|it| it.as_path().into())
                .collect()
        });
        let mut listings = lock(&self.listings);
        listings.used = Some(Instant::now());
        layers.into_iter().any(|layer| {
            let listing = listings
                .by_layer
                .entry(layer)
                .or_insert_with_key(|it| list(it));
            listing
                .get_mut(&size)
                .into_iter()
                .flatten()
                .any(|(path, known)| {
                    let hash = || inspect::sha256(&inspect::open_regular(path).ok()?).ok();
                    *known = known.or_else(hash);
                    *known == Some(digest)
                })
        })
    }

    /// Does not wait for a search.
    pub(super) fn forget_if_idle(&self) {
        if let Ok(mut listings) = self.listings.try_lock()
            && listings.used.is_some_and(|used| used.elapsed() > IDLE)
        {
            *listings = Listings::default();
            release_free_memory();
        }
    }
}

#[cfg(test)]
mod tests {
    use test_support::made_by;

    use super::*;

    #[test]
    fn only_what_a_layer_holds_itself_is_found() {
        let home = made_by(
            "mkdir -p layer/bin; printf A >layer/bin/a; printf B >layer/b; printf C >c; ln -s ../c layer; ln -s layer link",
        );
        let copies = Copies::default();
        let find = |content: &[u8]| {
            copies.find(Some(vec![home.path().join("link")]), Digest::of(content), 1)
        };
        assert_eq!(
            [b"A", b"B", b"C", b"A"].map(|it| find(it)),
            [true, true, false, true]
        );
    }
}
