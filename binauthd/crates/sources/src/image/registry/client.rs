//! The child that talks to a registry. Nothing that it writes is believed before it is verified.

use std::{
    collections::HashSet,
    io::{self, BufRead, Write},
    time::Duration,
};

use anyhow::{anyhow, ensure};
use binauth_host::{child, confine, sys::resolve_names_without_plugins};
use binauth_policy::Digest;
use binauth_trust::signature::ImageSignature;
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol},
    errors::{OciDistributionError as Error, OciErrorCode},
    manifest::{self as media, OciImageManifest},
    secrets::RegistryAuth,
};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::access::{Request, Wanted};
use crate::{
    image::manifest::{self, Part},
    tls,
};

/// For connecting, and for each read.
const TIMEOUT: Option<Duration> = Some(Duration::from_secs(30));
const MAX_MANIFESTS: usize = 64;
const MAX_SIGNATURES: usize = 100;
const MAX_SIGNATURE_LEN: i64 = 256 << 10;
const MANIFEST_TYPES: [&str; 4] = [
    media::OCI_IMAGE_INDEX_MEDIA_TYPE,
    media::OCI_IMAGE_MEDIA_TYPE,
    media::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    media::IMAGE_MANIFEST_MEDIA_TYPE,
];

pub fn serve() -> anyhow::Result<()> {
    resolve_names_without_plugins();
    confine::to_nobody()?;
    let line = io::stdin().lock().lines().next().transpose()?;
    let request: Request = serde_json::from_str(&line.unwrap_or_default())?;
    #[expect(
        deprecated,
        reason = "it lacks post-quantum key exchange, but images go by their digests"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let session = Session::open(&request).await;
        match request.wanted {
            Wanted::Image => session?.write_archive().await,
            Wanted::Signatures => {
                let found = async { session?.signatures().await }.await;
                Ok(child::send(&found.map_err(child::describe), &[])?)
            }
        }
    })
}

struct Session {
    client: Client,
    auth: RegistryAuth,
    reference: Reference,
    /// The manifest or index that the reference names.
    top: Vec<u8>,
}

impl Session {
    async fn open(request: &Request) -> anyhow::Result<Self> {
        match Self::open_with(request, ClientProtocol::Https).await {
            Err(Error::RequestError(error)) if error.is_connect() && !request.tls_verify => {
                Self::open_with(request, ClientProtocol::Http).await
            }
            opened => opened,
        }
        .map_err(explain)
    }

    async fn open_with(request: &Request, protocol: ClientProtocol) -> Result<Self, Error> {
        let mut session = Self {
            client: Client::try_from(ClientConfig {
                protocol,
                accept_invalid_certificates: !request.tls_verify,
                connect_timeout: TIMEOUT,
                read_timeout: TIMEOUT,
                user_agent: concat!("binauth/", env!("CARGO_PKG_VERSION")),
                ..ClientConfig::default()
            })?,
            auth: match request.login.clone() {
                Some((user, password)) => RegistryAuth::Basic(user, password),
                None => RegistryAuth::Anonymous,
            },
            reference: request.name.parse().map_err(io::Error::other)?,
            top: Vec::new(),
        };
        session.top = session.manifest(&session.reference).await?;
        Ok(session)
    }

    async fn manifest(&self, reference: &Reference) -> Result<Vec<u8>, Error> {
        let pulled = self
            .client
            .pull_manifest_raw(reference, &self.auth, &MANIFEST_TYPES);
        Ok(pulled.await?.0.into())
    }

    async fn manifest_at(&self, digest: String) -> anyhow::Result<Vec<u8>> {
        self.manifest(&self.reference.clone_with_digest(digest))
            .await
            .map_err(explain)
    }

    async fn write_archive(&self) -> anyhow::Result<()> {
        let index = json!({"manifests": [{
            "digest": format!("sha256:{}", Digest::of(&self.top)),
            "size": self.top.len(),
        }]});
        write_file("index.json", index.to_string().as_bytes())?;
        let (mut pending, mut written) = (vec![self.top.clone()], HashSet::new());
        for count in 1.. {
            let Some(document) = pending.pop() else { break };
            ensure!(
                count <= MAX_MANIFESTS,
                "it has more than {MAX_MANIFESTS} manifests for this platform"
            );
            write_file(
                &format!("blobs/sha256/{}", Digest::of(&document)),
                &document,
            )?;
            for Part {
                digest,
                size,
                is_manifest,
            } in manifest::parts(&document)?
            {
                if !written.insert(digest) {
                    continue;
                }
                if is_manifest {
                    pending.push(self.manifest_at(format!("sha256:{digest}")).await?);
                } else {
                    self.write_blob(digest, size).await?;
                }
            }
        }
        Ok(())
    }

    async fn write_blob(&self, digest: Digest, size: u64) -> anyhow::Result<()> {
        write_header(&format!("blobs/sha256/{digest}"), size)?;
        let (digest, mut output) = (format!("sha256:{digest}"), tokio::io::stdout());
        self.client
            .pull_blob(&self.reference, &*digest, &mut output)
            .await
            .map_err(explain)?;
        output.flush().await?;
        Ok(write_padding(size)?)
    }

    async fn signatures(&self) -> anyhow::Result<(Digest, Vec<ImageSignature>)> {
        let digest = Digest::of(&self.top);
        let (registry, repository) = (self.reference.registry(), self.reference.repository());
        let tagged = Reference::with_tag(
            registry.into(),
            repository.into(),
            format!("sha256-{digest}.sig"),
        );
        let mut manifests = match self.manifest(&tagged).await {
            Err(error) if is_absent(&error) => Vec::new(),
            found => vec![found.map_err(explain)?],
        };
        let subject = self.reference.clone_with_digest(format!("sha256:{digest}"));
        // Registries that lack referrers say so in many ways.
        let referrers = self.client.pull_referrers(&subject, None).await;
        for referrer in referrers
            .into_iter()
            .flat_map(|index| index.manifests)
            .take(MAX_SIGNATURES)
        {
            manifests.push(self.manifest_at(referrer.digest).await?);
        }
        let manifests = manifests
            .iter()
            .flat_map(|it| serde_json::from_slice::<OciImageManifest>(it));
        let layers = manifests.flat_map(|manifest| manifest.layers.into_iter().rev());
        let mut signatures = Vec::new();
        for layer in layers
            .filter(|layer| layer.size <= MAX_SIGNATURE_LEN)
            .take(MAX_SIGNATURES)
        {
            let is_bundle = layer
                .media_type
                .starts_with("application/vnd.dev.sigstore.bundle");
            if is_bundle
                || layer
                    .media_type
                    .starts_with("application/vnd.dev.cosign.simplesigning")
            {
                let mut payload = Vec::new();
                self.client
                    .pull_blob(&self.reference, &*layer.digest, &mut payload)
                    .await
                    .map_err(explain)?;
                signatures.push(if is_bundle {
                    ImageSignature::Bundle(payload)
                } else {
                    ImageSignature::Layer {
                        payload,
                        annotations: layer.annotations.unwrap_or_default(),
                    }
                });
            }
        }
        Ok((digest, signatures))
    }
}

fn write_file(name: &str, content: &[u8]) -> io::Result<()> {
    write_header(name, content.len() as u64)?;
    io::stdout().write_all(content)?;
    write_padding(content.len() as u64)
}

fn write_header(name: &str, size: u64) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name)?;
    header.set_size(size);
    header.set_cksum();
    io::stdout().write_all(header.as_bytes())
}

fn write_padding(size: u64) -> io::Result<()> {
    let mut output = io::stdout();
    output.write_all(&[0; 512][..(size.wrapping_neg() % 512) as usize])?;
    Write::flush(&mut output)
}

fn is_absent(error: &Error) -> bool {
    use OciErrorCode::{ManifestUnknown, NameUnknown, NotFound};
    match error {
        Error::RegistryError { envelope, .. } => envelope
            .errors
            .iter()
            .any(|it| matches!(it.code, ManifestUnknown | NameUnknown | NotFound)),
        error => matches!(
            error,
            Error::ImageManifestNotFoundError(_) | Error::ServerError { code: 404, .. }
        ),
    }
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        _ if is_absent(&error) => anyhow!("the registry has no such image"),
        Error::UnauthorizedError { .. } | Error::AuthenticationFailure(_) => {
            anyhow!(
                "the registry wants a login, or has no such image; use `docker login` or `podman login`"
            )
        }
        Error::GenericError(text) => {
            anyhow!(text.unwrap_or("the registry's answer makes no sense".into()))
        }
        Error::RequestError(error) => {
            let error = anyhow::Error::from(error.without_url());
            let cause = match error.chain().find_map(tls::error_in) {
                Some(cause) => tls::fault(cause, "/etc/docker/certs.d or the system's list"),
                None => error.root_cause().to_string(),
            };
            anyhow!("cannot reach the registry: {cause}")
        }
        error => error.into(),
    }
}
