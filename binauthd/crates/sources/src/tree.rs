//! Files and directory trees that the administrator names.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use binauth_host::scan_file::{self, OpenFile};
use binauth_policy::{Origin, Record, software::naming::Naming};
use indicatif::ProgressBar;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::{ScanResult, Skipped, embedded_id};

/// `statfs` types whose files are interfaces to the kernel: reading one can block or have effects.
const PSEUDO_FILESYSTEMS: [u32; 12] = [
    0x9fa0,      // proc
    0x6265_6572, // sysfs
    0x1cd1,      // devpts
    0x0027_e0eb, // cgroup
    0x6367_7270, // cgroup2
    0x6462_6720, // debugfs
    0x7472_6163, // tracefs
    0x7363_6673, // securityfs
    0xcafe_4a11, // bpf
    0x6265_6570, // configfs
    0xde5e_81e4, // efivarfs
    0x6165_676c, // pstore
];

struct Found {
    path: PathBuf,
    /// The index of the argument that this was found under.
    root: usize,
}

/// The regular files at or below some paths, each once, in order.
#[derive(Default)]
struct Walk {
    roots: Vec<PathBuf>,
    files: Vec<Found>,
    skipped: Vec<Skipped>,
}

impl Walk {
    fn new(paths: &[PathBuf]) -> Self {
        let mut walk = Self::default();
        for path in paths {
            match resolve(path) {
                Ok(root) => walk.descend(root),
                Err(error) => walk.skipped.push(Skipped::unreadable(path, &error)),
            }
        }
        // Of overlapping arguments the closest wins, whatever their order.
        let depth = |found: &Found| walk.roots[found.root].as_os_str().len();
        walk.files.sort_by(|a, b| {
            a.path
                .as_os_str()
                .cmp(b.path.as_os_str())
                .then(depth(b).cmp(&depth(a)))
        });
        walk.files.dedup_by(|a, b| a.path == b.path);
        walk
    }

    fn descend(&mut self, root: PathBuf) {
        for entry in WalkDir::new(&root).same_file_system(true) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => self.files.push(Found {
                    path: entry.into_path(),
                    root: self.roots.len(),
                }),
                Ok(entry) if entry.depth() == 0 && !entry.file_type().is_dir() => {
                    self.skipped.push(Skipped::new(&root, "not a regular file"));
                }
                Ok(_) => {}
                Err(error) => self.skipped.extend(
                    error
                        .io_error()
                        .map(|cause| Skipped::unreadable(error.path().unwrap_or(&root), cause)),
                ),
            }
        }
        self.roots.push(root);
    }
}

fn resolve(path: &Path) -> io::Result<PathBuf> {
    let resolved = fs::canonicalize(path)?;
    if PSEUDO_FILESYSTEMS.contains(&(rustix::fs::statfs(&resolved)?.f_type as u32)) {
        return Err(io::Error::other("on a pseudo filesystem"));
    }
    Ok(resolved)
}

/// The regular files at or below `paths`, without leaving each path's filesystem.
pub fn files(paths: &[PathBuf]) -> (Vec<PathBuf>, Vec<Skipped>) {
    let Walk { files, skipped, .. } = Walk::new(paths);
    (files.into_iter().map(|found| found.path).collect(), skipped)
}

/// The `wanted` files at or below `paths` that can be executed or mapped as code, without leaving
/// each path's filesystem.
pub fn runnable_files(
    paths: &[PathBuf],
    wanted: impl Fn(&PathBuf) -> bool,
) -> (Vec<PathBuf>, Vec<Skipped>) {
    let mut walk = Walk::new(paths);
    walk.files.retain(|found| wanted(&found.path));
    let kinds: Vec<_> = walk
        .files
        .par_iter()
        .map(|found| scan_file::kind_of(&found.path))
        .collect();
    let mut code = Vec::new();
    for (Found { path, .. }, kind) in walk.files.into_iter().zip(kinds) {
        match kind {
            Ok(kind) => code.extend(kind.filter(|kind| kind.runs_directly()).map(|_| path)),
            Err(error) => walk.skipped.push(Skipped::unreadable(&path, &error)),
        }
    }
    (code, walk.skipped)
}

/// Records for the files in `paths`, whatever they hold, and for the code in its directories.
pub fn scan(paths: &[PathBuf], id: Option<&str>, progress: &ProgressBar) -> ScanResult {
    scan_as(paths, id, &Naming::default(), progress)
}

/// As [`scan`]. Without an `id`, `naming` and the files' own notes make one.
pub fn scan_as(
    paths: &[PathBuf],
    id: Option<&str>,
    naming: &Naming,
    progress: &ProgressBar,
) -> ScanResult {
    let walk = Walk::new(paths);
    let origins: Vec<_> = walk
        .roots
        .iter()
        .map(|root| {
            let id = id.map_or_else(|| naming.generic_id(root).to_string(), String::from);
            Arc::new(Origin::new(id, "file"))
        })
        .collect();
    let read = |Found { path, root }: &Found| -> io::Result<Option<Record>> {
        let file = OpenFile::open(path)?;
        if file.kind.is_none() && *path != walk.roots[*root] {
            return Ok(None);
        }
        let (sha256, size) = file.hash(|_| ())?;
        let own_id = id.is_none().then(|| embedded_id::id(&file)).flatten();
        let origin = match own_id {
            Some(own_id) => Arc::new(Origin::new(naming.amend(own_id).to_string(), "file")),
            None => origins[*root].clone(),
        };
        Ok(Some(Record::new(
            path.as_path().into(),
            sha256,
            Some(size),
            origin,
        )))
    };
    progress.set_length(walk.files.len() as u64);
    // One file a task, so that neighbouring large files do not queue on one thread.
    let items: Vec<_> = walk
        .files
        .par_iter()
        .with_max_len(1)
        .filter_map(|found| {
            let item = read(found).map_err(|error| Skipped::unreadable(&found.path, &error));
            progress.inc(1);
            item.transpose()
        })
        .collect();
    let mut scanned = ScanResult {
        records: Vec::new(),
        skipped: walk.skipped,
    };
    scanned.extend(items);
    scanned
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use binauth_policy::Digest;

    use super::*;

    #[test]
    fn trees_yield_code_and_named_files_anything() {
        let directory = tempfile::tempdir().unwrap();
        let at = |name: &str| directory.path().canonicalize().unwrap().join(name);
        let script = "#!/bin/sh\n".repeat(20_000);
        fs::create_dir(at("app")).unwrap();
        fs::write(at("app/run"), &script).unwrap();
        fs::hard_link(at("app/run"), at("app/twin")).unwrap();
        fs::write(at("app/named"), "data").unwrap();
        fs::write(at("app/unnamed"), "data").unwrap();
        symlink("/bin/sh", at("app/outside")).unwrap();
        symlink("app", at("link")).unwrap();
        let paths = ["link", "app/named", "gone", "/dev/null", "/proc"].map(at);

        let found = scan(&paths, None, &ProgressBar::hidden());

        let enrolled: Vec<_> = found
            .records
            .iter()
            .map(|record| record.path.as_path())
            .collect();
        assert_eq!(enrolled, ["app/named", "app/run", "app/twin"].map(at));
        assert_eq!(found.records[1].sha256, Digest::of(script.as_bytes()));
        assert_eq!(
            found
                .skipped
                .iter()
                .map(|skipped| &skipped.reason)
                .collect::<Vec<_>>(),
            ["missing", "not a regular file", "on a pseudo filesystem"]
        );
        let again = scan(&paths, None, &ProgressBar::hidden());
        assert_eq!(again.records, found.records);
        fs::set_permissions(at("app/run"), fs::Permissions::from_mode(0o755)).unwrap();
        assert_eq!(
            runnable_files(&paths, |path| !path.ends_with("twin")).0,
            [at("app/run")]
        );
    }
}
