//! The `META-INF/maven/GROUP/ARTIFACT/pom.properties` that Maven puts into a jar.

use binauth_policy::software::{Purl, Registry};

pub(crate) fn id(properties: &[u8]) -> Option<Purl> {
    let text = String::from_utf8_lossy(properties);
    let value = |wanted: &str| {
        let mut pairs = text.lines().filter_map(|line| line.split_once(['=', ':']));
        pairs.find_map(|(key, value)| (key.trim() == wanted).then(|| value.trim()))
    };
    let name = format!("{}:{}", value("groupId")?, value("artifactId")?);
    Registry::Maven.id(&name, value("version")?)
}

/// Which of a jar's artifacts it is itself: the only one, or the one that its file is named after.
/// The others were shaded into it.
pub(crate) fn own<'a>(artifacts: &'a [Purl], file_name: &[u8]) -> Option<&'a Purl> {
    if let [only] = artifacts {
        return Some(only);
    }
    let is_named = |id: &&Purl| {
        let rest = file_name.strip_prefix(id.name.as_bytes());
        matches!(rest, Some([b'-' | b'.', ..]))
    };
    artifacts
        .iter()
        .filter(is_named)
        .max_by_key(|id| id.name.len())
}
