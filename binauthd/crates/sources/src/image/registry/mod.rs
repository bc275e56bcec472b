//! Registries. Root reads the credentials, and a child without privilege does the talking.

mod access;
mod client;

use std::{io, path::Path, process::Command};

use anyhow::Context;
use binauth_host::child::{self, Child, Parent};
use binauth_policy::Digest;
use binauth_trust::signature::ImageSignature;
use oci_client::Reference;

use self::access::{Request, Wanted};
pub use self::client::serve;

const MAX_SIGNATURES_LEN: u64 = 64 << 20;

/// An image in a registry, and the way to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    reference: Reference,
    pub tls_verify: bool,
    /// Tried before the usual files of credentials.
    pub auth_file: Option<Box<Path>>,
}

impl Remote {
    pub fn parse(name: &str) -> anyhow::Result<Self> {
        Ok(Self {
            reference: name
                .parse()
                .context("expected HOST/NAME:TAG or HOST/NAME@sha256:DIGEST, in lower case")?,
            tls_verify: true,
            auth_file: None,
        })
    }

    pub fn name(&self) -> String {
        self.reference.whole()
    }

    pub fn repository(&self) -> String {
        format!(
            "{}/{}",
            self.reference.registry(),
            self.reference.repository()
        )
    }

    /// The digest that its name has, if that is no tag.
    pub(super) fn digest(&self) -> Option<Digest> {
        self.reference
            .digest()?
            .strip_prefix("sha256:")?
            .parse()
            .ok()
    }

    pub fn at(&self, digest: Digest) -> Self {
        Self {
            reference: self.reference.clone_with_digest(format!("sha256:{digest}")),
            ..self.clone()
        }
    }

    fn child(&self, wanted: Wanted) -> anyhow::Result<(Command, std::fs::File)> {
        let request = Request::encode(
            &self.reference,
            wanted,
            self.tls_verify,
            self.auth_file.as_deref(),
        )?;
        let mut command = Parent::Cli.command("registry");
        // The client takes its authorities from this file, and passes over the request before them.
        command
            .env("SSL_CERT_FILE", "/proc/self/fd/0")
            .env_remove("SSL_CERT_DIR");
        Ok((command, child::input(&request)?))
    }

    /// A command that writes the image as an OCI archive.
    pub(super) fn export(&self) -> anyhow::Result<Command> {
        let (mut command, input) = self.child(Wanted::Image)?;
        command.stdin(input);
        Ok(command)
    }

    /// The digest of its manifest or index, and what the registry has of signatures for that.
    pub fn signatures(&self) -> anyhow::Result<(Digest, Vec<ImageSignature>)> {
        let (command, input) = self.child(Wanted::Signatures)?;
        let answer: io::Result<(Result<_, String>, _)> =
            Child::spawn(command, input, None)?.receive(MAX_SIGNATURES_LEN);
        answer?.0.map_err(anyhow::Error::msg)
    }
}
