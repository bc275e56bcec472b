//! What a kernel's build configuration says of its fitness.

use crate::fitness::{BETTER_KERNEL, Check};

const CHECK: &str = "kernel-config";
const REQUIRED: [&str; 5] = [
    "BPF_LSM",
    "DEBUG_INFO_BTF",
    "IMA",
    "SECURITYFS",
    "TASK_XACCT",
];

/// The text of a `.config`.
pub(crate) struct KernelConfig(pub(crate) String);

impl KernelConfig {
    fn value(&self, option: &str) -> Option<&str> {
        self.0.lines().find_map(|line| {
            let value = line
                .strip_prefix("CONFIG_")?
                .strip_prefix(option)?
                .strip_prefix('=')?;
            Some(value.trim().trim_matches('"'))
        })
    }

    fn has(&self, option: &str) -> bool {
        self.value(option) == Some("y")
    }

    /// For a boot with these parameters, which override the defaults that were built in.
    pub(crate) fn check(&self, parameter: impl Fn(&str) -> Option<String>) -> Check {
        let setting = |name, option| parameter(name).or(self.value(option).map(String::from));
        let modules = setting("lsm", "LSM").unwrap_or_default();
        let hash = setting("ima_hash", "IMA_DEFAULT_HASH").unwrap_or_default();
        // With ftrace built in, hooks attach through it.
        let direct_calls = self
            .has("FUNCTION_TRACER")
            .then_some("DYNAMIC_FTRACE_WITH_DIRECT_CALLS");
        let mut required = REQUIRED.into_iter().chain(direct_calls);

        if let Some(option) = required.find(|option| !self.has(option)) {
            let detail = format!("the kernel was built without CONFIG_{option}");
            Check::failed(CHECK, detail, BETTER_KERNEL)
        } else if self.has("LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY") {
            let detail = "the kernel forces lockdown=confidentiality";
            Check::failed(CHECK, detail, "boot a kernel that does not")
        } else if !modules.split(',').any(|name| name == "bpf") {
            let detail = "the kernel does not start the `bpf` security module";
            let fix = format!("boot with lsm={modules},bpf on the kernel command line");
            Check::failed(CHECK, detail, fix)
        } else if hash != "sha256" {
            let fix = "boot with ima_hash=sha256 on the kernel command line";
            Check::failed(CHECK, format!("IMA hashes with {hash}"), fix)
        } else {
            Check::passed(CHECK, "the kernel was built with all that binauth needs")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIT: &str = r#"CONFIG_BPF_LSM=y
CONFIG_DEBUG_INFO_BTF_MODULES=y
CONFIG_DEBUG_INFO_BTF=y
CONFIG_IMA=y
CONFIG_IMA_DEFAULT_HASH_SHA256=y
CONFIG_IMA_DEFAULT_HASH="sha256"
CONFIG_SECURITYFS=y
CONFIG_TASK_XACCT=y
CONFIG_FUNCTION_TRACER=y
CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=y
CONFIG_LSM="yama,bpf"
# CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY is not set
"#;

    fn check(from: &str, to: &str, parameter: (&str, &str)) -> Check {
        let config = KernelConfig(FIT.replace(from, to));
        config.check(|name| (name == parameter.0).then(|| parameter.1.into()))
    }

    #[test]
    fn each_lack_is_named() {
        assert!(check("\n", "\r\n", ("", "")).ok);
        for (from, to, cause) in [
            ("CONFIG_IMA=y", "# CONFIG_IMA is not set", "CONFIG_IMA"),
            ("CONFIG_DEBUG_INFO_BTF=y", "", "CONFIG_DEBUG_INFO_BTF"),
            ("CALLS=y", "", "DIRECT_CALLS"),
            ("yama,bpf", "yama", "`bpf` security module"),
            ("sha256", "sha1", "sha1"),
            (
                "# CONFIG_LOCK",
                "CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY=y\n#",
                "lockdown",
            ),
        ] {
            let check = check(from, to, ("", ""));
            assert!(!check.ok && check.detail.contains(cause), "{check:?}");
        }
    }

    #[test]
    fn boot_parameters_override_the_defaults() {
        assert!(check("yama,bpf", "yama", ("lsm", "yama,bpf")).ok);
        assert!(check("sha256", "sha1", ("ima_hash", "sha256")).ok);
        let fix = check("", "", ("lsm", "landlock")).fix.unwrap();
        assert!(fix.contains("lsm=landlock,bpf"), "{fix}");
    }
}
