//! An [`Archive`] as it travels from the child that read it. JSON has no way to write its paths.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use binauth_policy::{Digest, RawPath, software::package::Package};
use serde::{Deserialize, Serialize};

use super::content::{Archive, Payload, Scripts};

type Code = Vec<(RawPath, (Digest, u64))>;

#[derive(Serialize, Deserialize)]
pub(super) struct SentArchive {
    package: Package,
    code: Code,
    symlinks: Vec<(RawPath, RawPath)>,
    expanded: Option<HashMap<Digest, Digest>>,
    scripts: Code,
    divert: Option<Vec<RawPath>>,
    move_directories: bool,
}

impl From<Archive> for SentArchive {
    fn from(
        Archive {
            package,
            payload,
            scripts,
        }: Archive,
    ) -> Self {
        let code = |code: BTreeMap<PathBuf, _>| {
            code.into_iter()
                .map(|(path, content)| (path.into(), content))
                .collect()
        };
        Self {
            package,
            code: code(payload.code),
            symlinks: payload
                .symlinks
                .into_iter()
                .map(|(link, target)| (link.into(), target.into()))
                .collect(),
            expanded: payload.expanded,
            scripts: code(scripts.code),
            divert: scripts
                .divert
                .map(|paths| paths.into_iter().map(RawPath::from).collect()),
            move_directories: scripts.move_directories,
        }
    }
}

impl From<SentArchive> for Archive {
    fn from(sent: SentArchive) -> Self {
        let path = |path: &RawPath| path.as_path().to_owned();
        let code = |code: Code| {
            code.iter()
                .map(|(name, content)| (path(name), *content))
                .collect()
        };
        Self {
            package: sent.package,
            payload: Payload {
                code: code(sent.code),
                symlinks: sent
                    .symlinks
                    .iter()
                    .map(|(link, target)| (path(link), path(target)))
                    .collect(),
                expanded: sent.expanded,
                ..Payload::default()
            },
            scripts: Scripts {
                code: code(sent.scripts),
                divert: sent.divert.map(|paths| paths.iter().map(path).collect()),
                move_directories: sent.move_directories,
            },
        }
    }
}
