//! Slow work that is done once and shared by every checkout.

use std::{
    env,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

pub fn directory() -> Result<PathBuf> {
    let base = (env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()))
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?;
    Ok(base.join("binauth"))
}

/// A short name for `recipe`.
pub fn key(recipe: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    recipe.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// The cache's directory for `recipe`, which `build` fills the first time.
pub fn entry(
    name: &str,
    recipe: impl Hash,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    build_once(directory()?.join(format!("{name}-{}", key(recipe))), build)
}

/// Has `build` fill `directory` unless it exists. It appears whole or not at all.
pub fn build_once(directory: PathBuf, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let _lock = lock(&directory)?;
    if !directory.exists() {
        eprintln!("Preparing {}", directory.display());
        let partial = empty_directory(directory.with_added_extension("partial"))?;
        build(&partial).with_context(|| format!("cannot prepare {}", directory.display()))?;
        fs::rename(&partial, &directory)?;
    }
    Ok(directory)
}

/// Waits for the sole use of `path`, which lasts until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    fs::create_dir_all(path.parent().context("cannot lock the root directory")?)?;
    let file = File::create(path.with_added_extension("lock"))?;
    file.lock()?;
    Ok(file)
}

/// Makes `path` an empty directory, whatever it held.
pub fn empty_directory(path: PathBuf) -> Result<PathBuf> {
    if path.exists() {
        fs::remove_dir_all(&path).with_context(|| format!("cannot clear {}", path.display()))?;
    }
    fs::create_dir_all(&path)?;
    Ok(path)
}
