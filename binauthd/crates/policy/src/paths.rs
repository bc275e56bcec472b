//! Where binauth keeps things on a host.

pub const DAEMON: &str = "/usr/sbin/binauthd";
pub const CLI: &str = "/usr/bin/binauth";

pub const CONFIG_DIR: &str = "/etc/binauth";
/// Apart from the store, so that a copy of `/var` does not carry the means to forge it.
pub const KEY: &str = "/etc/binauth/key/host.key";
pub const TPM: &str = "/dev/tpmrm0";

pub const STATE_DIR: &str = "/var/lib/binauth";
pub const STORE_DIR: &str = "/var/lib/binauth/store";
pub const EVENTS: &str = "/var/lib/binauth/events.jsonl";
/// Allowed starts of programs.
pub const RUNS: &str = "/var/lib/binauth/runs.jsonl";
/// What users have asked to have allowed.
pub const REQUESTS: &str = "/var/lib/binauth/requests.json";
/// The day of each enrolled file's last use, and the programs of each service.
pub const LAST_USED: &str = "/var/lib/binauth/last-used.json";
/// The directories in which container runtimes have been seen to keep their images.
pub const CONTAINER_STORES: &str = "/var/lib/binauth/container-stores.json";
/// The enrolled files that this host runs.
pub const USED: &str = "/var/lib/binauth/used";
/// Those that it runs while it boots.
pub const USED_AT_BOOT: &str = "/var/lib/binauth/used-at-boot";
/// The last configuration that was accepted.
pub const ACCEPTED_CONFIG: &str = "/var/lib/binauth/accepted-config.toml";
/// A copy, for the CLI, of what the bundle adds to that.
pub const BUNDLE_PROFILES: &str = "/var/lib/binauth/bundle-profiles.toml";

/// Packages' data, decompressed, while apt runs.
pub const SPOOL: &str = "/var/cache/binauth-spool";
/// First on the path that apt gives dpkg.
pub const STAND_INS: &str = "/usr/libexec/binauth/dpkg";

pub const RUN_DIR: &str = "/run/binauth";
pub const SOCKET: &str = "/run/binauth/control.sock";
/// Locked by the daemon that runs.
pub const LOCK: &str = "/run/binauth/lock";
/// Exists once a daemon has started during this boot.
pub const STARTED: &str = "/run/binauth/started";
/// Exists while the hooks hold the fallback policy.
pub const FALLBACK: &str = "/run/binauth/fallback";
/// Exists while the boot is held.
pub const HELD: &str = "/run/binauth/held";
/// Exists once nothing is to hold this boot.
pub const BOOT_CLEARED: &str = "/run/binauth/boot-cleared";
/// What logins are shown: by the daemon, and for a boot that it failed.
pub const DAEMON_NOTICE: &str = "/run/motd.d/binauth";
pub const BOOT_NOTICE: &str = "/run/motd.d/binauth-boot";
/// A warning for each kernel, installed since the boot, that could not enforce.
pub const UNFIT_KERNELS: &str = "/run/binauth/unfit-kernels";
/// For each installer that is at work, the paths that it has touched.
pub const TRACES: &str = "/run/binauth/traces";
/// The layers of the images that have run in drift mode.
pub const CONTAINER_LAYERS: &str = "/run/binauth/container-layers.json";
pub const STORE_SCRATCH: &str = "/run/binauth/sled-duplicate";
/// On a Kubernetes node, a link to the ConfigMap in the pod.
pub const CONFIG_MAP: &str = "/run/binauth/config-map";
pub const MEASUREMENTS: &str = "/run/binauth/measurements.jsonl";
/// Exists while a daemon may hold measurements that are not in that list yet.
pub const MEASURING: &str = "/run/binauth/measuring";

pub const BPFFS: &str = "/sys/fs/bpf";
pub const PINS: &str = "/sys/fs/bpf/binauth";
