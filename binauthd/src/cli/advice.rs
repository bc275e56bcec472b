//! Puts a verdict into words.

use std::{os::unix::ffi::OsStrExt, path::Path};

use binauth_host::{classify::Kind, filesystems::host_mounts, scan_file};
use binauth_policy::{
    Digest, RawPath, Reason, Scope,
    text::{Escaped, shell_word},
};
use binauth_service::control::protocol::{Explanation, Setting};

/// What the reason means for this file, and what would change it.
pub(super) fn advice(
    path: &Path,
    sha256: Digest,
    explanation: &Explanation,
) -> (String, Option<String>) {
    if let Some(advice) = &explanation.advice {
        return (Escaped(advice.as_bytes()).to_string(), None);
    }
    let (mut why, fix) = cause_and_fix(path, sha256, explanation);
    if let Some(profile) = &explanation.allowed_under {
        why += &format!(
            "\n  It would run under the profile {profile}: binauth run --profile {profile} -- COMMAND"
        );
    }
    let lacks_record = matches!(
        explanation.reason,
        Reason::NotEnrolled | Reason::Modified | Reason::WrongLocation
    );
    if lacks_record && explanation.setting == Setting::Host {
        why += &format!("\n  {FOR_INSTALLERS}");
    }
    (why, fix)
}

pub(super) const FOR_INSTALLERS: &str =
    "If it is an installer, or one wrote it, run that as root with: binauth install -- COMMAND";

fn cause_and_fix(
    path: &Path,
    sha256: Digest,
    explanation: &Explanation,
) -> (String, Option<String>) {
    let Explanation {
        reason,
        record,
        profile,
        setting,
        ..
    } = explanation;
    let record = record.as_ref();
    let word = shell_word(path.as_os_str().as_bytes());
    let own_scope = match record {
        Some(record) if *reason != Reason::WrongLocation => record.scope(),
        _ => Scope::OPEN,
    };
    let options = own_scope.as_options();
    let enrol = Some(format!("binauth enroll{options} {word}"));
    let software = record
        .map(|record| format!(" as {}", Escaped(record.origin.id.as_bytes())))
        .unwrap_or_default();
    match reason {
        Reason::Enrolled if *setting == Setting::Workspace => {
            (format!("It needs no record, as it is in a workspace of the profile {profile}."), None)
        }
        Reason::NotEnrolled | Reason::Modified if *setting == Setting::WritableLayer => (
            "It is in the container's writable layer: it was added or written since the container was made.".into(),
            Some("build it into the image, then binauth image enroll IMAGE".into()),
        ),
        Reason::NotEnrolled | Reason::Modified if *setting == Setting::CopiedUp => (
            "It is in the container's writable layer, and its content is no longer that of the image.".into(),
            Some("build it into the image, then binauth image enroll IMAGE".into()),
        ),
        Reason::NotEnrolled if *setting == Setting::Volume => (
            "It is on a volume, and is neither code of an image nor enrolled on the host.".into(),
            Some("build it into an image, or enrol it by its path on the host".into()),
        ),
        Reason::Enrolled if *setting != Setting::Host && record.is_none() => {
            (format!("An image shipped it, and the profile {profile} needs no record for that."), None)
        }
        Reason::NotEnrolled | Reason::Modified if *setting == Setting::Image => (
            "The enrolled image does not have this content.".into(),
            Some("binauth image enroll IMAGE".into()),
        ),
        Reason::WrongUser => (
            format!("Its record is for others:{options}."),
            Some(format!("binauth enroll{options} --user USER {word}")),
        ),
        Reason::WrongProfile if own_scope.profiles.is_empty() => (
            format!("The profile {profile} runs only programs that have one of its roles, and this has none."),
            Some(format!("binauth enroll{options} --role ROLE {word}")),
        ),
        Reason::WrongProfile => (
            format!("Its record is for other profiles than {profile}:{options}."),
            Some(format!("binauth enroll{options} --profile {profile} {word}")),
        ),
        Reason::Enrolled => (format!("It is enrolled{software}, and unchanged."), None),
        Reason::Modified => (
            format!("Its path is enrolled{software}, but with other content."),
            enrol,
        ),
        Reason::WrongLocation => {
            let place = record.map_or("another location".into(), |record| record.path.to_string());
            (
                format!("This content is enrolled at {place}, not here.{}", note_on_scripts(path)),
                enrol,
            )
        }
        Reason::Revoked => (
            "This content is banned everywhere.".into(),
            Some(format!("binauth revoke --digest {sha256} --undo")),
        ),
        Reason::GainedPrivilege => (
            "It has a set-ID bit or a capability that its record does not allow.".into(),
            enrol,
        ),
        Reason::OpenForWrite => (
            "A process has it open for writing.".into(),
            Some(format!("end that process; `fuser -v {word}` names it")),
        ),
        Reason::UntrustedFilesystem => {
            let mount = host_mounts()
                .ok()
                .and_then(|mounts| mounts.holding(path).cloned());
            let (kind, point) = mount
                .map(|mount| (mount.kind, RawPath::from(mount.point)))
                .unwrap_or_default();
            (
                format!(
                    "It is on a filesystem ({}) whose content can change unseen, or that root did not mount.",
                    Escaped(kind.as_bytes())
                ),
                Some(format!(
                    "copy it to a local disk; or add \"{point}\" to uncached_mounts in /etc/binauth/config.toml, \
                     then systemctl reload binauthd && binauth enroll {word}"
                )),
            )
        }
        _ => (
            format!("No record has its path or its content.{}", note_on_scripts(path)),
            enrol,
        ),
    }
}

/// For a file whose path has no record.
fn note_on_scripts(path: &Path) -> &'static str {
    match scan_file::kind_of(path) {
        Ok(Some(Kind::Script | Kind::Interpreted)) => {
            " It cannot be executed. An interpreter that is given such a script refuses it only \
             with scripts = \"interpreters\"."
        }
        _ => "",
    }
}
