//! Reads the files that the lock-out check protects.

use binauth_host::{essentials, inspect, node};
use binauth_kernel::SharedProber;
use binauth_policy::Mounts;

use super::lockout::{Essential, Essentials};

pub(crate) fn read(mounts: &Mounts, prober: &SharedProber) -> Essentials {
    let prober = prober.get();
    let hash = |open: &_| {
        // Most are in use, so the kernel's cache has their digests.
        let cached = prober
            .as_ref()
            .and_then(|prober| prober.authenticate(open).ok()?);
        cached.map_or_else(|| inspect::sha256(open), Ok)
    };
    // A file that cannot be read cannot be run either, whatever the policy says.
    let of_host = essentials::find().into_iter().filter_map(|path| {
        Some(Essential {
            facts: inspect::facts(&path, mounts, hash).ok()?,
            path: path.into(),
            container: None,
        })
    });
    let of_pod = node::own_pod()
        .into_iter()
        .map(|(container, facts)| Essential {
            path: facts.place.path.as_path().into(),
            facts,
            container: Some(container),
        });
    Essentials(of_host.chain(of_pod).collect())
}
