//! Asking the watch.

use serde_json::Value;

use crate::support::*;

pub(super) const TRACING: &str = "/sys/kernel/tracing";
/// The guest's modules come with its initramfs, and are not enrolled.
pub(super) const NEVER_WATCHED: &[&str] = if IS_X86 {
    &["smep-smap", "early-modules"]
} else {
    &["system-call-entry", "smep-smap", "early-modules"]
};

/// The `what` of each item in one of a report's lists.
pub(super) fn areas<'a>(report: &'a Value, list: &str) -> Vec<&'a str> {
    let items = report[list].as_array().unwrap().iter();
    items.map(|it| it["what"].as_str().unwrap()).collect()
}

/// Nothing is found, and not for want of looking.
#[track_caller]
pub(super) fn assert_clean() -> Value {
    let report = binauth!("kernel", "check", "--json").succeeds().json();
    assert_eq!(report["findings"], Value::Array(Vec::new()));
    assert_eq!(areas(&report, "not_watched"), NEVER_WATCHED, "{report}");
    report
}

#[track_caller]
pub(super) fn findings() -> Vec<Value> {
    let report = binauth!("kernel", "check", "--json").exits(1).json();
    report["findings"].as_array().unwrap().clone()
}

/// Each as `KIND SYMBOL+OFFSET`, sorted.
pub(super) fn in_brief(findings: &[Value]) -> Vec<String> {
    let brief = |it: &Value| {
        let text = |key| it[key].as_str().unwrap();
        format!("{} {}+{}", text("kind"), text("symbol"), it["offset"])
    };
    sorted(findings.iter().map(brief))
}

pub(super) fn sorted(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut items: Vec<String> = items.into_iter().map(Into::into).collect();
    items.sort();
    items
}

/// Makes /srv/dummy.ko ready to load, and lets the daemon's next start find the driver for MSRs.
pub(super) fn enrol_modules() {
    sh("cp /share/plain.ko /srv/dummy.ko; binauth enroll /srv/dummy.ko");
    install_the_msr_driver();
}
