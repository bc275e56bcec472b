//! Where binauth keeps things on a host.

pub(crate) const DAEMON: &str = "/usr/sbin/binauthd";
pub(crate) const CLI: &str = "/usr/bin/binauth";

pub(crate) const CONFIG_DIR: &str = "/etc/binauth";
/// Apart from the store, so that a copy of `/var` does not carry the means to forge it.
pub(crate) const KEY: &str = "/etc/binauth/key/host.key";
pub(crate) const TPM: &str = "/dev/tpmrm0";

pub(crate) const STATE_DIR: &str = "/var/lib/binauth";
pub(crate) const STORE_DIR: &str = "/var/lib/binauth/store";
pub(crate) const EVENTS: &str = "/var/lib/binauth/events.jsonl";
/// The enrolled files that this host runs.
pub(crate) const USED: &str = "/var/lib/binauth/used";
/// Those that it runs while it boots.
pub(crate) const USED_AT_BOOT: &str = "/var/lib/binauth/used-at-boot";
/// The last configuration that was accepted.
pub(crate) const ACCEPTED_CONFIG: &str = "/var/lib/binauth/accepted-config.toml";
/// A copy, for the CLI, of what the bundle adds to that.
pub(crate) const BUNDLE_PROFILES: &str = "/var/lib/binauth/bundle-profiles.toml";

/// Packages' data, decompressed, while apt runs.
pub(crate) const SPOOL: &str = "/var/cache/binauth-spool";
/// First on the path that apt gives dpkg.
pub(crate) const STAND_INS: &str = "/usr/libexec/binauth/dpkg";

pub(crate) const RUN_DIR: &str = "/run/binauth";
pub(crate) const SOCKET: &str = "/run/binauth/control.sock";
/// Locked by the daemon that runs.
pub(crate) const LOCK: &str = "/run/binauth/lock";
/// Exists once a daemon has started during this boot.
pub(crate) const STARTED: &str = "/run/binauth/started";
/// Exists while the hooks hold the fallback policy.
pub(crate) const FALLBACK: &str = "/run/binauth/fallback";
/// Exists while the boot is held.
pub(crate) const HELD: &str = "/run/binauth/held";
/// Exists once nothing is to hold this boot.
pub(crate) const BOOT_CLEARED: &str = "/run/binauth/boot-cleared";
/// What logins are shown: by the daemon, and for a boot that it failed.
pub(crate) const DAEMON_NOTICE: &str = "/run/motd.d/binauth";
pub(crate) const BOOT_NOTICE: &str = "/run/motd.d/binauth-boot";
/// A warning for each kernel, installed since the boot, that could not enforce.
pub(crate) const UNFIT_KERNELS: &str = "/run/binauth/unfit-kernels";
pub(crate) const STORE_SCRATCH: &str = "/run/binauth/sled-duplicate";
/// On a Kubernetes node, a link to the ConfigMap in the pod.
pub(crate) const CONFIG_MAP: &str = "/run/binauth/config-map";
pub(crate) const MEASUREMENTS: &str = "/run/binauth/measurements.jsonl";
/// Exists while a daemon may hold measurements that are not in that list yet.
pub(crate) const MEASURING: &str = "/run/binauth/measuring";

pub(crate) const BPFFS: &str = "/sys/fs/bpf";
pub(crate) const PINS: &str = "/sys/fs/bpf/binauth";
