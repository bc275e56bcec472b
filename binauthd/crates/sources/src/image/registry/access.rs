//! A registry's credentials and authorities, from where Docker, podman and the kubelet keep them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use binauth_host::files::read_small;
use binauth_policy::{RawPath, text::Escaped};
use docker_credential::{CredentialRetrievalError as Error, DockerCredential};
use oci_client::Reference;
use serde::{Deserialize, Serialize};

const SYSTEM_AUTHORITIES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];
/// Each has a directory for each registry, with files that end in `.crt`.
const PRIVATE_AUTHORITIES: [&str; 3] = [
    "/etc/docker/certs.d",
    "/etc/containers/certs.d",
    "/etc/containerd/certs.d",
];
/// The client cannot start without an authority, even if it is to verify nothing.
const NO_AUTHORITY: &str = "\
-----BEGIN CERTIFICATE-----
MIIBMjCB5aADAgECAhQvPiy4esyc0EW38JzzbjX13+bRHzAFBgMrZXAwDzENMAsG
A1UEAwwEbm9uZTAeFw0yNzAxMDEyMjIyMTdaFw0yNzAxMDIyMjIyMTdaMA8xDTAL
BgNVBAMMBG5vbmUwKjAFBgMrZXADIQBDeMLyWhrOX2MeMlp7Up7Mk5/4oOAnIhYd
YXGI6IrpQaNTMFEwHQYDVR0OBBYEFFleYgBmpQDzn6f/nFhPHbKfZQtIMB8GA1Ud
IwQYMBaAFFleYgBmpQDzn6f/nFhPHbKfZQtIMA8GA1UdEwEB/wQFMAMBAf8wBQYD
K2VwA0EAdq5xm8f5wLMa7JpAYxNjjRnOvn6PUGqooyj+jatqg41qt/A0oYGBCIhf
SgYodc/j95BJv/RvHlmKcn9wajK+CQ==
-----END CERTIFICATE-----
";
/// Azure's registries take an identity token as this user's password.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Wanted {
    Image,
    Signatures,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) name: String,
    pub(super) wanted: Wanted,
    pub(super) tls_verify: bool,
    pub(super) login: Option<(String, String)>,
}

impl Request {
    /// The child's input: a line with the request, and then the authorities as PEM.
    pub(super) fn encode(
        reference: &Reference,
        wanted: Wanted,
        tls_verify: bool,
        auth_file: Option<&Path>,
    ) -> anyhow::Result<Vec<u8>> {
        let request = Self {
            name: reference.whole(),
            wanted,
            tls_verify,
            login: login(reference.registry(), auth_file)?,
        };
        let authorities = if tls_verify {
            authorities(reference.registry())?
        } else {
            NO_AUTHORITY.into()
        };
        Ok(format!("{}\n{authorities}", serde_json::to_string(&request)?).into())
    }
}

fn authorities(registry: &str) -> anyhow::Result<String> {
    let system = SYSTEM_AUTHORITIES
        .map(PathBuf::from)
        .into_iter()
        .find(|it| it.exists());
    let private = PRIVATE_AUTHORITIES
        .iter()
        .flat_map(|directory| fs::read_dir(Path::new(directory).join(registry)))
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("crt"))
        });
    let mut all = Vec::new();
    for path in env::var_os("SSL_CERT_FILE")
        .map(PathBuf::from)
        .or(system)
        .into_iter()
        .chain(private)
    {
        let blocks = pem::parse_many(read_small(&path)?);
        let blocks = blocks.with_context(|| format!("{} is not PEM", RawPath::from(path)))?;
        all.extend(
            blocks
                .into_iter()
                .filter(|block| block.tag() == "CERTIFICATE"),
        );
    }
    ensure!(
        !all.is_empty(),
        "this host trusts no authority: install ca-certificates, or put the registry's in /etc/docker/certs.d/{registry}/ca.crt"
    );
    Ok(pem::encode_many(&all))
}

fn usual_files() -> impl Iterator<Item = PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let (home, uid) = (
        env::home_dir().unwrap_or_default(),
        rustix::process::getuid().as_raw(),
    );
    variable("REGISTRY_AUTH_FILE").into_iter().chain([
        variable("DOCKER_CONFIG")
            .unwrap_or(home.join(".docker"))
            .join("config.json"),
        variable("XDG_RUNTIME_DIR")
            .unwrap_or(format!("/run/user/{uid}").into())
            .join("containers/auth.json"),
        format!("/run/containers/{uid}/auth.json").into(),
        home.join(".config/containers/auth.json"),
        "/var/lib/kubelet/config.json".into(),
    ])
}

fn login(registry: &str, auth_file: Option<&Path>) -> anyhow::Result<Option<(String, String)>> {
    let server = match registry {
        "docker.io" => "https://index.docker.io/v1/",
        other => other,
    };
    for path in auth_file
        .map(PathBuf::from)
        .into_iter()
        .chain(usual_files().filter(|it| it.exists()))
    {
        let (file, name) = (read_small(&path)?, RawPath::from(path));
        let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file);
        // A helper for Docker Hub knows it by its URL, and the files by that or its host.
        let found =
            docker_credential::get_credential_from_reader(file, server).or_else(
                |error| match error {
                    Error::NoCredentialConfigured => {
                        docker_credential::get_credential_from_reader(file, registry)
                    }
                    error => Err(error),
                },
            );
        match found {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Ok(Some((user, password)));
            }
            Ok(DockerCredential::IdentityToken(token)) => {
                return Ok(Some((TOKEN_USER.into(), token)));
            }
            Err(Error::NoCredentialConfigured) => {}
            Err(Error::HelperFailure { stdout, .. })
                if stdout.contains("credentials not found") => {}
            Err(Error::HelperFailure {
                helper,
                stdout,
                stderr,
            }) => {
                let said = stdout + &stderr;
                bail!(
                    "the credential helper {} of {name} failed: {}",
                    Escaped(helper.as_bytes()),
                    Escaped(said.trim().as_bytes())
                )
            }
            Err(error) => bail!(
                "cannot use the credentials in {name}: {}",
                error.to_string().to_lowercase()
            ),
        }
    }
    Ok(None)
}
