//! One measurement. Other machines replay these, so their encoding must never change.

use std::fmt;

use binauth_policy::{Digest, Hasher, RawPath, config::attestation::Pcr, text::Escaped};
use serde::{Deserialize, Serialize};

/// Rises with any new kind or key, which an earlier verifier would take for tampering.
pub(super) const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The first entry, whose `sha256` is what the PCR held before it.
    Start,
    /// Code that the policy allowed.
    #[default]
    Ran,
    /// Code that ran only because of audit mode.
    WouldDeny,
    /// A file that a program asked to have measured.
    Requested,
    Policy,
    Config,
    /// Something may have run unrecorded.
    Gap,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Ran => "ran",
            Self::WouldDeny => "would-deny",
            Self::Requested => "requested",
            Self::Policy => "policy",
            Self::Config => "config",
            Self::Gap => "gap",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    /// For a policy, of its bundle. Absent for code that nobody could hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    #[serde(flatten)]
    pub path: Option<RawPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pcr: Option<Pcr>,
    /// Seconds since the boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uptime: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Entry {
    pub fn new(kind: Kind, sha256: Option<Digest>) -> Self {
        Self {
            kind,
            sha256,
            ..Self::default()
        }
    }

    pub fn start(pcr: Pcr, value: Digest, uptime: u64) -> Self {
        Self {
            pcr: Some(pcr),
            uptime: Some(uptime),
            version: Some(VERSION),
            ..Self::new(Kind::Start, Some(value))
        }
    }

    pub fn gap(cause: &str) -> Self {
        Self {
            detail: Some(cause.into()),
            ..Self::new(Kind::Gap, None)
        }
    }

    fn fields(&self) -> impl Iterator<Item = (&'static str, Vec<u8>)> {
        fn text(value: &Option<impl ToString>) -> Option<Vec<u8>> {
            value.as_ref().map(|value| value.to_string().into())
        }
        let fields = [
            ("kind", Some(self.kind.name().into())),
            ("sha256", text(&self.sha256)),
            (
                "path",
                self.path.as_ref().map(|path| path.as_bytes().into()),
            ),
            ("hook", text(&self.hook)),
            ("uid", text(&self.uid)),
            ("serial", text(&self.serial)),
            ("mode", text(&self.mode)),
            ("pcr", text(&self.pcr)),
            ("uptime", text(&self.uptime)),
            ("version", text(&self.version)),
            ("detail", text(&self.detail)),
        ];
        fields
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
    }

    /// What is extended into the PCR: the hash of `KEY=LENGTH:VALUE,` for each field that it has.
    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::new();
        for (key, value) in self.fields() {
            hasher.update(format!("{key}={}:", value.len()).as_bytes());
            hasher.update(&value);
            hasher.update(b",");
        }
        hasher.finish().0
    }

    /// A key for finding repeats. It leaves out the hook, since one run passes several.
    pub(super) fn identity(&self) -> Digest {
        let hook = None;
        Self {
            hook,
            ..self.clone()
        }
        .digest()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fields().try_for_each(|(key, value)| match key {
            "kind" => write!(out, "{:10}", self.kind.name()),
            "sha256" | "path" | "detail" => write!(out, " {}", Escaped(&value)),
            _ => write!(out, " {key}={}", Escaped(&value)),
        })
    }
}

/// An entry, and what the PCR holds after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    #[serde(flatten)]
    pub entry: Entry,
    pub chain: Digest,
}

/// What a TPM makes of a PCR's value and a digest.
pub(super) fn extended(value: Digest, digest: Digest) -> Digest {
    Digest::of([value.0, digest.0].as_flattened())
}
