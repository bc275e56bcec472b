//! What the runner in the guest and `cargo xtask test` on the host agree on.

use serde::{Deserialize, Serialize};

/// On every guest's kernel command line. The runner runs no test without it.
pub const GUEST_MARK: &str = "throwaway_guest=1";
/// Where the runner is copied to in a guest.
pub const RUNNER: &str = "/usr/local/bin/runner";
/// A line that has the host kill the guest at once.
pub const POWER_CUT: &str = "@@ cut the power";
/// A line that has the host, as the file server, write /share/replacement over /share/served.
pub const REPLACE_SERVED_FILE: &str = "@@ replace the served file";
/// Starts a line that has the host write to the guest kernel's memory, while that is stopped. Words
/// of `ADDRESS=BYTES` in hexadecimal follow. On x86-64, `wp=BIT` sets write protection, and
/// `lstar=ADDRESS@FUNCTION` the entry for system calls, once the kernel calls the function at that
/// address. The host then makes the file [`WRITTEN`] in /share.
pub const WRITE_MEMORY: &str = "@@ write ";
pub const WRITTEN: &str = "written";
/// Starts a line that names a test that passed.
pub const PASSED: &str = "@@ passed ";
/// Starts a line that names a test that failed.
pub const FAILED: &str = "@@ failed ";

/// A sequence of boots on one disk.
#[derive(Default, Serialize, Deserialize)]
pub struct Suite {
    pub name: String,
    /// Starts from plain Debian, not from an enforcing host. The package is /share/binauth.deb.
    pub bare: bool,
    /// Debian packages that the image has on top of the base.
    pub packages: Vec<String>,
    /// Shell commands that finish the image, in its tree on the host.
    pub image_script: String,
    /// Debian packages whose .deb files are in /share/debs.
    pub downloads: Vec<String>,
    /// The script in tests/guest/fixtures whose output is in /share.
    pub fixture: Option<String>,
    /// Offers the other package too, as /share/binauth.rpm.
    pub rpm: bool,
    /// Offers the image, as /share/binauth.oci.tar.
    pub oci: bool,
    pub reach: Reach,
    /// The sizes of blank disks: /dev/vdb and so on.
    pub disks_mib: Vec<u32>,
    pub boots: Vec<Boot>,
}

/// The platforms that a suite runs on.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub enum Reach {
    /// Debian 13 with the newest kernel.
    #[default]
    Main,
    /// Debian 13 with Linux 6.12, for a suite that does not depend on the kernel and spends its time
    /// loading the hooks, which that does much faster. With `--soak`, the main platform too.
    Restarts,
    /// For a suite that depends on the kernel: the main platform, Linux 6.1, and with `--soak` 6.12.
    Kernels,
    /// The main platform, and with `--soak` Linux 6.12 and 6.1.
    KernelsInSoak,
    /// With `--soak`, the main platform.
    MainInSoak,
    /// With `--soak`, the newest kernel of each architecture.
    Architectures,
    /// Linux 6.12 and 6.1, and with `--soak` every platform whose kernel has modules.
    WithModules,
    /// With `--soak`, the rest of the table.
    WithoutModules,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Boot {
    /// Added to the kernel's command line.
    pub command_line: String,
    /// Kernel modules to load.
    pub modules: Vec<String>,
    /// Boots this series of the release's kernels, such as "6.12", whatever the platform's is.
    pub series: Option<String>,
    /// Boots /share/vmlinuz, which an earlier boot left there.
    pub own_kernel: bool,
    /// Boots with /share/initrd.img, which an earlier boot left there.
    pub own_initramfs: bool,
    /// Has the TPM, which is the same one in every boot of the suite.
    pub tpm: bool,
    /// Lets the tests have the kernel's memory changed from outside.
    pub debugger: bool,
    /// The last test passes if the kernel panics with this message.
    pub panic: Option<String>,
    /// One, if not given. Ask for more only in a boot that does not restart the daemon.
    pub cpus: Option<u32>,
    pub tests: Vec<Test>,
}

#[derive(Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    pub kind: Kind,
    #[serde(skip)]
    pub function: Option<fn()>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Leaves the guest as later tests expect it, so a filter may leave it out.
    Test,
    /// Later tests of the suite build on it, so it runs whenever one of them does.
    Step,
    /// A long test, run only with `--soak`.
    Soak,
}
