//! What `init` says of the files that it did not enrol.

use std::collections::BTreeMap;

use binauth_policy::text::{Escaped, counted};
use binauth_sources::Skipped;

/// For each kind of file.
const MAX_LINES: usize = 40;
const PACKAGES: &str = "enroll --packages --dry-run";

/// Altered packaged files come first, since they may have been tampered with.
pub(super) fn describe(skipped: &[Skipped]) -> Vec<String> {
    let (mut altered, mut unowned, mut missing) = (vec![], vec![], BTreeMap::<_, Vec<_>>::new());
    for item in skipped {
        let line = || format!("Left out {}: {}", item.path, item.reason);
        match &item.id {
            Some(id) if item.reason == Skipped::MISSING => {
                missing.entry(id).or_default().push(&item.path)
            }
            Some(_) => altered.push(line()),
            None => unowned.push(line()),
        }
    }
    let missing = missing.iter().map(|(id, paths)| {
        let (id, files) = (Escaped(id.as_bytes()), counted(paths.len(), "file"));
        format!("Left out {files} of {id}: missing, such as {}", paths[0])
    });
    let kinds = [
        (altered, "packaged files", PACKAGES),
        (unowned, "files that no package owns", "scan"),
        (missing.collect(), "packages' missing files", PACKAGES),
    ];
    let mut all = Vec::new();
    for (mut lines, kind, command) in kinds {
        if lines.len() > MAX_LINES {
            let rest = lines.split_off(MAX_LINES).len();
            lines.push(format!(
                "Left out {rest} more {kind}; `binauth {command}` lists them."
            ));
        }
        all.extend(lines);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_missing_files_take_one_line_after_the_altered() {
        let packaged = |path: String, reason| Skipped {
            id: Some("linux".into()),
            ..Skipped::new(path.as_ref(), reason)
        };
        let mut skipped = vec![Skipped::new("/opt/a".as_ref(), "no package owns it")];
        skipped.extend(
            (0..3700).map(|number| packaged(format!("/lib/{number}.ko"), Skipped::MISSING)),
        );
        skipped.push(packaged("/usr/bin/su".into(), "altered"));
        assert_eq!(
            describe(&skipped),
            [
                "Left out /usr/bin/su: altered",
                "Left out /opt/a: no package owns it",
                "Left out 3700 files of linux: missing, such as /lib/0.ko"
            ]
        );
    }
}
