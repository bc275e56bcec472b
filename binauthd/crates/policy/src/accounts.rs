//! The users and groups that profiles bind, and what the host knows of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
};

use serde::Deserialize;

use crate::AbsolutePath;

/// An entry of `logins`: `NAME` or `@GROUP`, each by name or number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Login {
    User(String),
    Group(String),
}

impl TryFrom<String> for Login {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim() {
            "" | "@" => Err("expected a user's name, or @ and a group's"),
            "root" | "0" => {
                Err("root's sessions stay under `host`, so that root can always log in")
            }
            text => Ok(match text.strip_prefix('@') {
                Some(group) => Self::Group(group.into()),
                None => Self::User(text.into()),
            }),
        }
    }
}

impl fmt::Display for Login {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(name) => write!(out, "{}", name.escape_debug()),
            Self::Group(name) => write!(out, "@{}", name.escape_debug()),
        }
    }
}

/// An entry of `workspaces`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "PathBuf")]
pub enum Workspace {
    /// `~`: for each user, their own.
    Home,
    Directory(AbsolutePath),
}

impl TryFrom<PathBuf> for Workspace {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        if path.as_path() == "~" {
            Ok(Self::Home)
        } else if path.to_string_lossy().starts_with('~') {
            Err("`~` stands alone, for each user's whole home")
        } else {
            path.try_into().map(Self::Directory)
        }
    }
}

impl Workspace {
    pub fn directory(&self) -> Option<&AbsolutePath> {
        match self {
            Self::Home => None,
            Self::Directory(path) => Some(path),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accounts {
    /// Lacks the names that the host does not know.
    pub numbers: BTreeMap<Login, u32>,
    /// The directories that are homes, or have homes below them.
    pub homes: BTreeSet<PathBuf>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_workspaces_are_read_as_people_type_them() {
        let login = |text: &str| Login::try_from(text.to_owned());
        assert_eq!(login(" @developer"), Ok(Login::Group("developer".into())));
        assert_eq!(login("ada"), Ok(Login::User("ada".into())));
        assert!(
            ["", "@", "root", "0"]
                .iter()
                .all(|text| login(text).is_err())
        );
        let workspace = |text: &str| Workspace::try_from(PathBuf::from(text));
        assert_eq!(
            [workspace("~"), workspace("~/")],
            [const { Ok(Workspace::Home) }; 2]
        );
        assert!(workspace("/srv").unwrap().directory().is_some());
        assert!(
            ["~/src", "~ada", "srv"]
                .iter()
                .all(|text| workspace(text).is_err())
        );
    }
}
