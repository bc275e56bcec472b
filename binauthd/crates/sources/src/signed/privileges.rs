//! Turns signed attributes into this host's numbers.

use std::fs;

use binauth_policy::Privileges;
use binauth_trust::signature::Claims;

pub(super) fn of(claims: &Claims) -> Result<Privileges, String> {
    let resolve =
        |name: &Option<String>, file| name.as_deref().map(|name| number(name, file)).transpose();
    Ok(Privileges {
        set_user: resolve(&claims.set_uid, "/etc/passwd")?,
        set_group: resolve(&claims.set_gid, "/etc/group")?,
        capabilities: claims.capability_mask(),
    })
}

/// Reads the file itself, because a static program cannot load NSS modules.
fn number(name: &str, file: &str) -> Result<u32, String> {
    let listed = || {
        let lines = fs::read(file).ok()?;
        String::from_utf8_lossy(&lines).lines().find_map(|line| {
            let fields = line.strip_prefix(name)?.strip_prefix(':')?;
            fields.split(':').nth(1)?.parse().ok()
        })
    };
    name.parse()
        .ok()
        .or_else(listed)
        .ok_or_else(|| format!("it may be set-ID to {name}, who is not in {file}"))
}
