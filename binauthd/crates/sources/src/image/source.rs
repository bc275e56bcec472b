//! Where an image is, and how the local stores give theirs up.

use std::{
    ffi::OsStr,
    fmt,
    io::{self, PipeReader, Read},
    path::PathBuf,
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, bail, ensure};
use binauth_policy::{RawPath, text::Escaped};

use super::registry::Remote;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// An OCI layout, or an archive of one or from `docker save`.
    Path(PathBuf),
    /// Such an archive, on standard input.
    Input,
    Registry(Remote),
    Docker(String),
    Podman(String),
    Containerd {
        namespace: String,
        name: String,
    },
}

impl Source {
    /// Takes a path, `-`, `docker://NAME`, `docker-daemon:NAME`, `podman:NAME`, `containerd:NAME` or
    /// `containerd/NAMESPACE:NAME`. The namespace comes before the colon because names hold both colons and slashes.
    pub fn parse(argument: &OsStr) -> anyhow::Result<Self> {
        let word = |text: &str| {
            ensure!(
                text.starts_with(|first: char| first.is_ascii_alphanumeric()),
                "an image's name or namespace starts with a letter or a digit"
            );
            Ok(text.to_owned())
        };
        let parts = argument.to_str().and_then(|text| text.split_once(':'));
        let (store, name) = parts.unwrap_or_default();
        let namespace = match store {
            _ if argument == "-" => return Ok(Self::Input),
            "docker" if let Some(name) = name.strip_prefix("//") => {
                return Ok(Self::Registry(Remote::parse(name)?));
            }
            "docker-daemon" => return Ok(Self::Docker(word(name)?)),
            "podman" => return Ok(Self::Podman(word(name)?)),
            "containerd" => Some("default"),
            _ => store.strip_prefix("containerd/"),
        };
        Ok(match namespace {
            Some(namespace) => Self::Containerd {
                namespace: word(namespace)?,
                name: word(name)?,
            },
            None => Self::Path(argument.into()),
        })
    }

    /// For an image that does not name itself.
    pub(super) fn default_name(&self) -> String {
        match self {
            Self::Input => "image".into(),
            Self::Registry(remote) => remote.name(),
            Self::Docker(name) | Self::Podman(name) | Self::Containerd { name, .. } => name.clone(),
            Self::Path(path) => {
                let name = path.file_name().unwrap_or("image".as_ref());
                let name = name.to_string_lossy();
                let suffixes = [".gz", ".zst", ".xz", ".tgz", ".tar"].iter();
                let stem = suffixes.fold(&*name, |name, suffix| name.trim_end_matches(suffix));
                stem.into()
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Path(path) => return RawPath::from(path.as_path()).fmt(out),
            Self::Input => "on standard input".into(),
            Self::Registry(remote) => format!("docker://{}", remote.name()),
            Self::Docker(name) => format!("docker-daemon:{name}"),
            Self::Podman(name) => format!("podman:{name}"),
            Self::Containerd { namespace, name } => format!("containerd/{namespace}:{name}"),
        };
        Escaped(text.as_bytes()).fmt(out)
    }
}

/// Without `--local`, containerd 2 streams the archive through its daemon, and `ctr` may exit before
/// the end has arrived. containerd 1.6 lacks the option, and has no need of it.
pub(super) fn ctr_has_local() -> bool {
    let mut ctr = Command::new("ctr");
    let help = ctr
        .args(["images", "export", "--help"])
        .stdin(Stdio::null())
        .output();
    help.is_ok_and(|help| memchr::memmem::find(&help.stdout, b"--local").is_some())
}

/// Hands a program's output to `load`. The result counts only if the program succeeds.
pub(super) fn export<T>(
    program: &str,
    arguments: &[&str],
    load: impl FnOnce(PipeReader) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null());
    pipe(command, load)
}

pub(super) fn pipe<T>(
    mut command: Command,
    load: impl FnOnce(PipeReader) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let program = command.get_program().display().to_string();
    let (mut output, output_end) = io::pipe()?;
    let (mut errors, errors_end) = io::pipe()?;
    let child = command.stdout(output_end).stderr(errors_end).spawn();
    let mut child = child.with_context(|| format!("cannot run {program}"))?;
    // It holds the pipes' other ends.
    drop(command);
    let listener = thread::spawn(move || {
        let mut complaint = Vec::new();
        let _ = (&mut errors).take(4096).read_to_end(&mut complaint);
        let _ = io::copy(&mut errors, &mut io::sink());
        complaint
    });
    let loaded = load(output.try_clone()?);
    if loaded.is_err() && output.read(&mut [0])? > 0 {
        // We gave up first, so the program's broken pipe would say nothing about the cause.
        drop(output);
        child.wait()?;
        return loaded;
    }
    let status = child.wait()?;
    if !status.success() {
        let complaint = listener.join().unwrap_or_default();
        match complaint.trim_ascii().strip_prefix(b"binauth: ") {
            Some(own) => bail!("{}", Escaped(own)),
            None => bail!(
                "{program} failed ({status}): {}",
                Escaped(complaint.trim_ascii())
            ),
        }
    }
    loaded
}
