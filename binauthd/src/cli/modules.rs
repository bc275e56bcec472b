//! What enrolling a kernel module takes beyond hashing it.

use std::cell::LazyCell;

use anyhow::Context;
use binauth_host::config;
use binauth_policy::{
    Record, State,
    module::{Risk, is_module},
    software::Manager,
    text::Escaped,
};
use binauth_sources::module;

use super::exit::Stop;

/// Declines a change that enrols a module, other than a package's, which could take over the kernel.
pub(super) fn check_module_imports<'a>(
    records: impl IntoIterator<Item = &'a Record>,
    allowed: &[Risk],
) -> anyhow::Result<()> {
    // Most changes hold no module, and need no configuration.
    let standing = LazyCell::new(|| {
        config::in_force()
            .map(|config| config.allowed_module_imports)
            .unwrap_or_default()
    });
    for record in records {
        let path = record.path.as_path();
        let is_packaged = [Manager::Dpkg, Manager::Rpm]
            .iter()
            .any(|manager| record.origin.source == manager.name());
        if is_packaged || record.state != State::Current || !is_module(path) || !path.exists() {
            continue;
        }
        let mut imports = module::risky_imports(path)
            .with_context(|| format!("cannot examine the module {}", record.path))?;
        imports.retain(|(risk, _)| !allowed.contains(risk) && !standing.contains(risk));
        if !imports.is_empty() {
            return Err(Stop::Declined(objection(record, &imports)).into());
        }
    }
    Ok(())
}

fn objection(record: &Record, imports: &[(Risk, String)]) -> String {
    let lines = imports
        .iter()
        .map(|(risk, symbol)| format!("\n  {} ({risk})", Escaped(symbol.as_bytes())));
    let risks =
        std::collections::BTreeSet::from_iter(imports.iter().map(|(risk, _)| risk.to_string()));
    format!(
        "the module {} imports what a rootkit needs:{}\nNothing was changed. If you expect that of it, repeat the command with \
         --allow-imports {}, or list that under allowed_module_imports in the configuration.",
        record.path,
        lines.into_iter().collect::<String>(),
        risks.into_iter().collect::<Vec<_>>().join(","),
    )
}
