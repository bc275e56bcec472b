//! What the runtimes' names for cgroups say.

use super::Container;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Claim {
    pub(super) runtime: Runtime,
    /// Safe as one component of a path.
    pub(super) id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Runtime {
    /// Podman or CRI-O, which keep their containers in the same store.
    Podman,
    Docker,
    Containerd {
        namespace: Option<String>,
    },
    /// A user's container. Users name their own cgroups, so such a name is never looked up among
    /// root's containers.
    Rootless,
}

const CONTAINERD: Runtime = Runtime::Containerd { namespace: None };
const PREFIXES: [(&str, Runtime); 6] = [
    ("libpod-", Runtime::Podman),
    ("libpod-payload-", Runtime::Podman),
    ("crio-", Runtime::Podman),
    ("docker-", Runtime::Docker),
    ("cri-containerd-", CONTAINERD),
    ("nerdctl-", CONTAINERD),
];

fn is_generated(id: &str) -> bool {
    id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// containerd's rule for namespaces and IDs, less the names of systemd's units.
fn is_identifier(text: &str) -> bool {
    let is_unit = [".slice", ".scope", ".service"]
        .iter()
        .any(|unit| text.ends_with(unit));
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.len() <= 76 && !is_unit && text.split(['.', '_', '-']).all(is_word)
}

impl Claim {
    /// The outermost container, since one may name the cgroups beneath its own as it likes.
    pub(super) fn of(cgroup: &str) -> Option<Self> {
        let names: Vec<_> = cgroup.split('/').filter(|name| !name.is_empty()).collect();
        let claim = |runtime, id: &str| Self {
            runtime,
            id: id.into(),
        };
        if let [namespace, id, ..] = names[..]
            && !["docker", "kubepods", "libpod_parent"].contains(&namespace)
            && is_identifier(namespace)
            && is_identifier(id)
            && id != "kubepods"
        {
            let namespace = Some(namespace.into());
            return Some(claim(Runtime::Containerd { namespace }, id));
        }
        names.iter().enumerate().find_map(|(depth, name)| {
            let above = &names[..depth];
            let (runtime, id) = named(name, above)?;
            Some(if above.iter().any(|name| name.starts_with("user@")) {
                claim(Runtime::Rootless, id)
            } else {
                claim(runtime, id)
            })
        })
    }

    /// The container as its cgroup alone describes it, for when no runtime knows of it.
    pub(super) fn unconfirmed(&self) -> Option<Container> {
        is_generated(&self.id).then(|| Container {
            id: self.id.clone(),
            ..Container::default()
        })
    }
}

fn named<'a>(name: &'a str, above: &[&str]) -> Option<(Runtime, &'a str)> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let (prefix, id) = name.split_at_checked(name.len().checked_sub(64)?)?;
    let runtime = match prefix {
        "" if above == ["docker"] => Runtime::Docker,
        "" if above.contains(&"kubepods") => CONTAINERD,
        // The kubelet uses systemd's driver and containerd does not.
        _ if prefix.ends_with(":cri-containerd:") => CONTAINERD,
        _ => PREFIXES.into_iter().find(|(known, _)| *known == prefix)?.1,
    };
    is_generated(id).then_some((runtime, id))
}
