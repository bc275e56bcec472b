//! Turns a signed image into records. They come from the registry's blobs, which the signature
//! covers, and not from what a runtime has unpacked.

use anyhow::{Context, anyhow};
use binauth_policy::{
    Record,
    config::signed_images::{Request, Rule},
    image,
};
use binauth_trust::signature::ImageSigner;
use jiff::Timestamp;

use crate::image::{Remote, Source, read_all};

/// So that the names always fit into a record.
const MAX_TAGS: usize = 8;

/// Tries each rule with each name that it covers, and fails as the first did.
pub fn records(request: &Request) -> anyhow::Result<Vec<Record>> {
    let mut references: Vec<_> = request.references.iter().collect();
    // A tag may have moved since the pull.
    references.sort_by_key(|name| !name.contains('@'));
    let mut fault = None;
    for name in references {
        for rule in request
            .rules
            .iter()
            .filter(|rule| rule.covers(image::repository_of(name)))
        {
            match verify(request, name, rule) {
                Ok(records) => return Ok(records),
                Err(error) => drop(fault.get_or_insert(error)),
            }
        }
    }
    Err(fault.unwrap_or_else(|| anyhow!("no rule covers its repository")))
}

fn verify(request: &Request, name: &str, rule: &Rule) -> anyhow::Result<Vec<Record>> {
    let mut remote = Remote::parse(name)?;
    remote.tls_verify = rule.tls_verify.unwrap_or(true);
    remote.auth_file = rule.auth_file.as_ref().map(|path| path.0.as_path().into());
    let (manifest, signatures) = remote.signatures()?;
    let verdict = ImageSigner::of(rule)?.verify(manifest, &signatures);
    verdict.map_err(|fault| anyhow!(fault.detail))?;

    let images = read_all(&[Source::Registry(remote.at(manifest))])?;
    let image = images.into_iter().find(|image| image.digest == request.id);
    let mut image = image.context("what is signed under its name is another image")?;
    let tags = request.references.iter().filter(|name| !name.contains('@'));
    image.inherit_names(tags.take(MAX_TAGS).cloned().collect())?;
    let attributes = [
        (image::ENROLLED, format!("{:.0}", Timestamp::now())),
        (image::REPOSITORY, remote.repository()),
        (image::SIGNER, rule.signer().to_string()),
    ];
    image.set_source(image::BY_SIGNATURE, &attributes)?;
    Ok(image.records)
}
