//! Keeps imports pointing one way. Cargo does that between crates; this does it within them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    process::Command,
};

use anyhow::{Result, ensure};

use crate::{cargo::cargo, process::Run, workspace};

/// A module or an item, by its names from the crate's directory down.
type Path = Vec<String>;

pub(super) fn the_service_neither_downloads_nor_unpacks_archives() -> Result<()> {
    let dependencies = |package| {
        let arguments = [
            "tree",
            "--locked",
            "--edges=normal",
            "--prefix=none",
            "--package",
        ];
        let tree = cargo().args(arguments).arg(package).read()?;
        let names = tree.lines().filter_map(|line| line.split(' ').next());
        anyhow::Ok(names.map(String::from).collect::<BTreeSet<_>>())
    };
    let (service, sources) = (
        dependencies("binauth-service")?,
        dependencies("binauth-sources")?,
    );
    for name in ["ureq", "rustls", "tar", "zip"] {
        ensure!(sources.contains(name), "nothing uses {name} any more");
        ensure!(!service.contains(name), "binauth-service depends on {name}");
    }
    Ok(())
}

pub(super) fn no_modules_import_each_other() -> Result<()> {
    let mut git = Command::new("git");
    let files = git
        .args(["ls-files", "binauthd/*src/*.rs"])
        .current_dir(workspace())
        .read()?;
    let mut sources = BTreeMap::new();
    for file in files.lines().filter(|file| !file.contains("/tests")) {
        let text = fs::read_to_string(workspace().join(file))?;
        let text = text
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap_or_default();
        let (root, name) = file
            .trim_end_matches(".rs")
            .split_once("/src/")
            .unwrap_or_default();
        let names = name
            .split('/')
            .filter(|name| !matches!(*name, "mod" | "lib"));
        sources.insert(
            [root].into_iter().chain(names).map(String::from).collect(),
            text.to_owned(),
        );
    }
    ensure!(!sources.is_empty(), "found no source");
    let cycle = in_cycles(&sources);
    ensure!(
        cycle.is_empty(),
        "these modules are in a cycle of imports: {cycle:?}"
    );
    Ok(())
}

/// A module that only passes a name on does not count as importing it.
fn in_cycles(sources: &BTreeMap<Path, String>) -> Vec<String> {
    let (mut aliases, mut used) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for (module, text) in sources {
        let (imports, code) = parse(text);
        let mentions = |name: &str| {
            code.split(|it: char| !it.is_alphanumeric() && it != '_')
                .any(|word| word == name)
        };
        let children = sources.keys().filter(|child| {
            child
                .split_last()
                .is_some_and(|(_, parent)| parent == module)
        });
        let used = used.entry(module).or_default();
        used.extend(
            children
                .filter(|child| code.contains(&format!("{}::", child[module.len()])))
                .cloned(),
        );
        for path in imports.iter().map(|import| resolve(module, import)) {
            let name = path.last().cloned().unwrap_or_default();
            used.extend(mentions(&name).then(|| path.clone()));
            aliases.insert([module.clone(), vec![name]].concat(), path);
        }
    }
    let owner = |path: &Path| {
        let mut path = path.clone();
        while let Some(target) = aliases.get(&path).filter(|target| **target != path) {
            path = target.clone();
        }
        (1..=path.len())
            .rev()
            .find_map(|length| Some(sources.get_key_value(&path[..length])?.0))
    };
    let mut edges: BTreeSet<_> = used
        .iter()
        .flat_map(|(from, paths)| paths.iter().filter_map(|path| Some((*from, owner(path)?))))
        .filter(|(from, to)| from != to)
        .collect();
    // An edge of a cycle has another before it and another after it.
    loop {
        let (starts, ends): (BTreeSet<_>, BTreeSet<_>) = edges.iter().copied().unzip();
        let count = edges.len();
        edges.retain(|(from, to)| ends.contains(from) && starts.contains(to));
        if edges.len() == count {
            return starts.iter().map(|module| module.join("::")).collect();
        }
    }
}

/// The paths of the top-level `use` items, and the rest of the code without its comments.
fn parse(text: &str) -> (Vec<Path>, String) {
    let (mut imports, mut code) = (Vec::new(), String::new());
    let mut lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    while let Some(line) = lines.next() {
        match line.split_once("use ") {
            Some((before, first))
                if before.is_empty() || before.starts_with("pub") && before.ends_with(' ') =>
            {
                let mut tree = first.to_owned();
                while !tree.ends_with(';') {
                    tree += lines.next().unwrap_or(";").trim();
                }
                imports.extend(expand(&tree));
            }
            _ => code.extend([line, "\n"]),
        }
    }
    (imports, code)
}

/// `a::{b, c};` becomes `a::b` and `a::c`.
fn expand(tree: &str) -> Vec<Path> {
    let (mut prefixes, mut paths) = (Vec::new(), Vec::new());
    for piece in tree.split_inclusive(['{', '}', ',', ';']) {
        let (names, mark) = piece.split_at(piece.len() - 1);
        if mark == "{" {
            prefixes.push(names.trim());
        } else if let Some(names) = names.split_whitespace().next() {
            let path = prefixes.concat() + names;
            paths.push(
                path.trim_end_matches("::self")
                    .split("::")
                    .map(String::from)
                    .collect(),
            );
        }
        if mark == "}" {
            prefixes.pop();
        }
    }
    paths
}

/// Another crate's path becomes one below the module, where it matches no file.
fn resolve(module: &Path, import: &Path) -> Path {
    let mut path = module.clone();
    for name in import {
        match name.as_str() {
            "crate" => path.truncate(1),
            "super" => path.truncate(path.len() - 1),
            "self" => {}
            _ => path.push(name.clone()),
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_shows_through_a_parent_that_passes_names_on() {
        let cycle = |b| {
            let files = [
                ("x", "pub use a::A;\npub use b::B;"),
                ("x/a", "use super::{\n    B,\n};\nstruct A(B);"),
                ("x/b", b),
            ];
            in_cycles(
                &files
                    .map(|(name, text)| (name.split('/').map(String::from).collect(), text.into()))
                    .into(),
            )
        };
        assert_eq!(cycle("use std::fs::File;\nstruct B(File);"), [""; 0]);
        assert_eq!(cycle("use crate::A;\nstruct B(A);"), ["x::a", "x::b"]);
    }
}
