//! Translates between absolute paths and places on filesystems.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::RawPath;

/// A superblock's device number, as the kernel encodes it internally.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Device(pub u32);

impl Device {
    pub fn new(major: u32, minor: u32) -> Self {
        Self(major << 20 | minor)
    }

    /// Whether no block device has this number, as with tmpfs and btrfs.
    pub fn is_anonymous(self) -> bool {
        self.0 >> 20 == 0
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.0 >> 20, self.0 & 0xf_ffff)
    }
}

/// Where a file really is, whatever mounts lead to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FilePlace {
    pub device: Device,
    /// From the filesystem's root.
    pub path: PathBuf,
}

/// One line of `mountinfo`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mount {
    pub id: u32,
    parent: u32,
    /// The peer group, whose mounts pass mount events to each other; 0 for a private mount.
    pub peer_group: u32,
    pub device: Device,
    root: PathBuf,
    pub point: PathBuf,
    pub kind: String,
    pub source: PathBuf,
}

impl Mount {
    /// One that is in no table, and so has no ID or parent.
    pub fn new(device: Device, root: PathBuf, point: PathBuf, kind: String) -> Self {
        Self {
            id: 0,
            parent: 0,
            peer_group: 0,
            device,
            root,
            point,
            kind,
            source: PathBuf::new(),
        }
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (id, parent) = (text()?.parse().ok()?, text()?.parse().ok()?);
        let (major, minor) = text()?.split_once(':')?;
        let (root, point) = (
            Mounts::unescape(fields.next()?),
            Mounts::unescape(fields.next()?),
        );
        let shared = fields
            .clone()
            .find_map(|field| field.strip_prefix(b"shared:"));
        let peer_group = shared.and_then(|number| str::from_utf8(number).ok()?.parse().ok());
        let mut rest = fields.skip_while(|&field| field != b"-").skip(1);
        Some(Self {
            id,
            parent,
            peer_group: peer_group.unwrap_or(0),
            device: Device::new(major.parse().ok()?, minor.parse().ok()?),
            root,
            point,
            kind: String::from_utf8_lossy(rest.next()?).into(),
            source: Mounts::unescape(rest.next()?),
        })
    }

    /// The place of `path`, if it is at or below this mount's point.
    pub fn place_of(&self, path: &Path) -> Option<FilePlace> {
        Some(FilePlace {
            device: self.device,
            path: rebase(path, &self.point, &self.root)?,
        })
    }

    fn path_of(&self, place: &FilePlace) -> Option<PathBuf> {
        (self.device == place.device).then(|| rebase(&place.path, &self.root, &self.point))?
    }
}

fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix(from).ok()?;
    Some(if rest.as_os_str().is_empty() {
        to.into()
    } else {
        to.join(rest)
    })
}

/// A mount table.
#[derive(Clone, Debug, Default)]
pub struct Mounts {
    /// Also has each directory above a mount point, so that a search can end early.
    by_point: HashMap<Box<[u8]>, Vec<Mount>>,
    root: Option<Mount>,
}

impl Mounts {
    /// Decodes the kernel's `\040` escapes.
    pub fn unescape(field: &[u8]) -> PathBuf {
        let mut pieces = field.split(|&byte| byte == b'\\');
        let mut bytes = pieces.next().unwrap_or_default().to_vec();
        for piece in pieces {
            let (digits, rest) = piece.split_at(piece.len().min(3));
            bytes.extend(
                str::from_utf8(digits)
                    .ok()
                    .and_then(|text| u8::from_str_radix(text, 8).ok()),
            );
            bytes.extend(rest);
        }
        OsStr::from_bytes(&bytes).into()
    }

    pub fn parse(mountinfo: &[u8]) -> Self {
        let mut mounts = Self::default();
        for mount in mountinfo
            .split(|&byte| byte == b'\n')
            .filter_map(Mount::parse)
        {
            let point = mount.point.as_os_str().as_bytes();
            for end in memchr::memrchr_iter(b'/', point) {
                if mounts.by_point.contains_key(&point[..end]) {
                    break;
                }
                mounts.by_point.insert(point[..end].into(), Vec::new());
            }
            mounts.by_point.entry(point.into()).or_default().push(mount);
        }
        mounts.root = mounts.find_root().cloned();
        mounts
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.by_point.values().flatten()
    }

    /// The mount that shows the directory of `path`. A mount on the file itself is ignored:
    /// binding another file over an enrolled one must not hand it the record.
    pub fn holding(&self, path: &Path) -> Option<&Mount> {
        self.descend(path, |_, _| {})
    }

    fn find_root(&self) -> Option<&Mount> {
        let roots = self.by_point.get(&b"/"[..])?;
        let is_stacked = |mount: &Mount| {
            roots
                .iter()
                .any(|below| below != mount && below.id == mount.parent)
        };
        roots.iter().find(|mount| !is_stacked(mount))
    }

    /// As [`Self::holding`], and calls `cross` with each mount on the way and the one on top of it.
    fn descend(&self, path: &Path, mut cross: impl FnMut(&Mount, &Mount)) -> Option<&Mount> {
        let mut current = self.root.as_ref()?;
        let bytes = path.as_os_str().as_bytes();
        for end in (1..bytes.len()).filter(|&index| bytes[index] == b'/') {
            let Some(here) = self.by_point.get(&bytes[..end]) else {
                break;
            };
            for _ in here {
                if let Some(above) = here.iter().find(|mount| mount.parent == current.id) {
                    cross(current, above);
                    current = above;
                }
            }
        }
        Some(current)
    }

    pub fn place_of(&self, path: &Path) -> Option<FilePlace> {
        self.holding(path)?.place_of(path)
    }

    /// The place that stands for `path` whatever is mounted. The hooks find it by following root's
    /// mounts, so it holds from the moment of a mount.
    pub(crate) fn host_place_of(&self, path: &Path) -> Option<FilePlace> {
        Some(FilePlace {
            device: self.root.as_ref()?.device,
            path: path.into(),
        })
    }

    /// Every place at which a record of `path` holds: where the path leads, its host place, and
    /// beneath any overlay, whose files processes may have open from before it was mounted.
    pub fn places_of(&self, path: &Path) -> Vec<FilePlace> {
        let mut places: Vec<_> = self.host_place_of(path).into_iter().collect();
        let mut add = |mount: &Mount| {
            // Most records are on a whole root filesystem, where the host place is the true one.
            if mount.root.as_os_str() != mount.point.as_os_str()
                || places.first().is_none_or(|it| it.device != mount.device)
            {
                places.extend(mount.place_of(path).filter(|place| !places.contains(place)));
            }
        };
        let top = self.descend(path, |below, above| {
            if above.kind == "overlay" {
                add(below);
            }
        });
        top.into_iter().for_each(add);
        places
    }

    /// Unlike a file, a directory is where the topmost mount on it leads. A path within finds that.
    pub fn holding_directory(&self, path: &Path) -> Option<&Mount> {
        self.holding(&path.join("-"))
    }

    pub(crate) fn place_of_directory(&self, path: &Path) -> Option<FilePlace> {
        self.holding_directory(path)?.place_of(path)
    }

    pub fn parent_of(&self, mount: &Mount) -> Option<&Mount> {
        self.iter()
            .find(|other| other.id == mount.parent && other.id != mount.id)
    }

    /// Every path whose records apply to `place`, shortest first.
    pub fn paths_of(&self, place: &FilePlace) -> Vec<RawPath> {
        let mut paths: Vec<RawPath> = self
            .iter()
            .filter_map(|mount| mount.path_of(place))
            .filter(|path| self.place_of(path).as_ref() == Some(place))
            .map(RawPath::from)
            .collect();
        paths.sort_by(|a, b| (a.as_bytes().len(), a).cmp(&(b.as_bytes().len(), b)));
        paths.dedup();
        paths
    }

    /// The outermost mount points below which `other` may place files differently.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<&'a Path> {
        let only_in = |ours: &'a Self, theirs: &'a Self| {
            let changed = ours
                .by_point
                .iter()
                .filter(|&(at, here)| theirs.by_point.get(at) != Some(here));
            changed.filter_map(|(_, here)| Some(here.first()?.point.as_path()))
        };
        let mut points: Vec<_> = only_in(self, other).chain(only_in(other, self)).collect();
        points.sort();
        points.dedup_by(|inner, outer| inner.starts_with(outer));
        points
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    const TABLE: &str = "\
20 1 8:1 /@ / rw shared:1 - btrfs /dev/sda1 rw
21 20 0:30 / /opt/hidden rw - tmpfs none rw
22 20 8:2 / /opt rw - xfs /dev/sda2 rw
23 22 8:3 / /opt rw - ext4 /dev/sda3 rw
24 20 8:1 /@/usr/bin /my\\040tools rw - btrfs /dev/sda1 rw
25 20 0:31 /b /usr/bin/a rw - tmpfs none rw
";

    fn place(path: &str) -> String {
        let place = Mounts::parse(TABLE.as_bytes())
            .place_of(path.as_ref())
            .unwrap();
        format!("{} {}", place.device, place.path.display())
    }

    #[test]
    fn the_topmost_directory_mount_places_a_file() {
        assert_eq!(place("/optional/x"), "8:1 /@/optional/x");
        assert_eq!(place("/opt/hidden/x"), "8:3 /hidden/x");
        assert_eq!(place("/my tools/a"), "8:1 /@/usr/bin/a");
        assert_eq!(place("/usr/bin/a"), "8:1 /@/usr/bin/a");
    }

    #[test]
    fn a_record_holds_at_its_host_place_and_beneath_an_overlay() {
        let overlay = "26 23 0:32 / /opt/app rw - overlay sysext ro\n";
        let mounts = Mounts::parse(format!("{TABLE}{overlay}").as_bytes());
        let places = |mounts: &Mounts, path: &str| -> Vec<String> {
            let places = mounts.places_of(path.as_ref()).into_iter();
            places
                .map(|place| format!("{} {}", place.device, place.path.display()))
                .collect()
        };
        assert_eq!(places(&mounts, "/opt/x"), ["8:1 /opt/x", "8:3 /x"]);
        assert_eq!(
            places(&mounts, "/opt/app/x"),
            ["8:1 /opt/app/x", "8:3 /app/x", "0:32 /x"]
        );
        let whole = Mounts::parse(b"1 0 8:1 / / rw - ext4 /dev/sda1 rw");
        assert_eq!(places(&whole, "/opt/x"), ["8:1 /opt/x"]);
    }

    #[test]
    fn a_bind_mount_gives_a_second_path() {
        let mounts = Mounts::parse(TABLE.as_bytes());
        let paths = mounts.paths_of(&mounts.place_of("/usr/bin/ls".as_ref()).unwrap());
        assert_eq!(
            paths.iter().map(RawPath::to_string).collect::<Vec<_>>(),
            ["/usr/bin/ls", "/my tools/ls"]
        );
    }

    #[test]
    fn differences_are_outermost() {
        let root_only = Mounts::parse(TABLE.lines().next().unwrap().as_bytes());
        let full = Mounts::parse(TABLE.as_bytes());
        assert_eq!(
            full.differences(&root_only),
            ["/my tools", "/opt", "/usr/bin/a"].map(Path::new)
        );
        assert!(full.differences(&full).is_empty());
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn damaged_tables_keep_their_whole_lines(junk in r"[0-9:/ \\-]{0,40}") {
            let mounts = Mounts::parse(format!("{TABLE}{junk}").as_bytes());
            prop_assert!(mounts.iter().count() >= TABLE.lines().count());
            mounts.place_of("/opt/x".as_ref());
        }
    }
}
