//! Enrols images by their signatures, and withdraws them again.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::ensure;
use binauth_common::container::Binding;
use binauth_host::{
    child::{self, Child},
    containers::{LocalImage, Store},
    sync::lock,
};
use binauth_policy::{
    Digest, Edit, Origin, Origins, Record,
    config::signed_images::{Request, Rule},
    image,
};
use tracing::error;

use crate::{
    control::protocol::Options,
    daemon::events::Events,
    enforcer::{Action, Change, Handle},
    history::{Actor, Initiator},
};

/// For the registry's answers and the download, while the container waits.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// A container that is restarted again and again must not have the registry asked each time.
const FAILURE_STANDS_FOR: Duration = Duration::from_secs(3);
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_ANSWER_LEN: u64 = 1 << 30;

/// The time and the cause of the last failure.
type Attempt = Arc<Mutex<Option<(Instant, String)>>>;

pub(super) struct SignedImages {
    /// The origins of all enrolled images, as of a serial.
    enrolled: Mutex<(Option<u64>, BTreeSet<Arc<Origin>>)>,
    /// Locked while an image is being verified, so that its other containers wait for that.
    attempts: Mutex<HashMap<Digest, Attempt>>,
    /// When the next sweep is due, and the rules at the last.
    sweep: Mutex<(Instant, Option<Vec<Rule>>)>,
}

impl Default for SignedImages {
    fn default() -> Self {
        Self {
            enrolled: Mutex::default(),
            attempts: Mutex::default(),
            sweep: Mutex::new((Instant::now() + SWEEP_INTERVAL, None)),
        }
    }
}

impl SignedImages {
    /// Whether the image is enrolled from a source that counts.
    pub(super) fn is_enrolled(
        &self,
        enforcer: &Handle,
        id: Digest,
        counts: impl Fn(&str) -> bool,
    ) -> bool {
        let (policy, mut enrolled) = (enforcer.policy(), lock(&self.enrolled));
        if enrolled.0 != Some(policy.serial) {
            *enrolled = (
                Some(policy.serial),
                policy.image_origins().into_iter().cloned().collect(),
            );
        }
        let id = id.to_string();
        enrolled
            .1
            .iter()
            .any(|it| it.attributes.get(image::ID) == Some(&id) && counts(&it.source))
    }

    /// `None` if no rule is for the image.
    pub(super) fn enrol(
        &self,
        enforcer: &Handle,
        events: &Events,
        local: &LocalImage,
        is_enrolled: impl Fn() -> bool,
    ) -> Option<anyhow::Result<()>> {
        let (mut rules, references) = (
            enforcer.state().config.signed_images.clone(),
            local.references(),
        );
        rules.retain(|rule| {
            references
                .iter()
                .any(|name| rule.covers(image::repository_of(name)))
        });
        rules.first()?;
        let attempt = {
            let mut attempts = lock(&self.attempts);
            let is_recent = |it: &Attempt| {
                lock(it)
                    .as_ref()
                    .is_some_and(|(time, _)| time.elapsed() < FAILURE_STANDS_FOR)
            };
            attempts.retain(|_, it| Arc::strong_count(it) > 1 || is_recent(it));
            attempts.entry(local.id).or_default().clone()
        };
        let mut failure = lock(&attempt);
        if is_enrolled() {
            return Some(Ok(()));
        }
        if let Some((_, cause)) = failure
            .as_ref()
            .filter(|(time, _)| time.elapsed() < FAILURE_STANDS_FOR)
        {
            return Some(Err(anyhow::anyhow!("{cause}")));
        }
        let request = Request {
            id: local.id,
            references,
            rules,
        };
        let result = verify(enforcer, &request).and_then(|edits| submit(enforcer, events, edits));
        match &result {
            // A deploy often leaves an old image behind.
            Ok(()) => self.make_sweep_due(),
            Err(fault) => *failure = Some((Instant::now(), format!("{fault:#}"))),
        }
        Some(result)
    }

    pub(super) fn make_sweep_due(&self) {
        lock(&self.sweep).0 = Instant::now();
    }

    pub(super) fn sweep_if_due(
        &self,
        enforcer: &Handle,
        events: &Events,
        running: impl FnOnce() -> Vec<Binding>,
    ) {
        let state = enforcer.state();
        let rules = &state.config.signed_images;
        let mut sweep = lock(&self.sweep);
        let is_time = sweep.0 <= Instant::now();
        // A stand-in for faulty files may lack rules that still hold.
        if state.config_fault.is_some() || !is_time && sweep.1.as_ref() == Some(rules) {
            return;
        }
        *sweep = (
            if is_time {
                Instant::now() + SWEEP_INTERVAL
            } else {
                sweep.0
            },
            Some(rules.clone()),
        );
        drop(sweep);
        let signed = |origin: &&Arc<Origin>| origin.source == image::BY_SIGNATURE;
        let mut obsolete: Vec<_> = enforcer
            .policy()
            .image_origins()
            .into_iter()
            .filter(signed)
            .cloned()
            .collect();
        if obsolete.is_empty() {
            return;
        }
        let (running, stores) = (running(), Store::known_with_users());
        // At boot the runtimes' stores may not be mounted yet.
        let is_kept = |id| {
            !is_time
                || running.iter().any(|it| image::id_of(it) == Some(id))
                || stores.iter().any(|it| it.holds(id))
        };
        obsolete.retain(|origin| {
            !(is_trusted(origin, rules) && origin.image_id().is_some_and(is_kept))
        });
        let edits: Vec<_> = {
            let policy = enforcer.policy();
            let files = policy
                .image_files()
                .filter(|file| obsolete.contains(&file.origin));
            files.cloned().map(Edit::RemoveFromImage).collect()
        };
        if !edits.is_empty()
            && let Err(fault) = submit(enforcer, events, edits)
        {
            error!("cannot withdraw the signed images that are no longer wanted: {fault:#}");
        }
    }
}

fn is_trusted(origin: &Origin, rules: &[Rule]) -> bool {
    let attribute = |name| origin.attributes.get(name).map_or("", String::as_str);
    let has_signed = |rule: &Rule| rule.signer().to_string() == attribute(image::SIGNER);
    rules
        .iter()
        .any(|rule| rule.covers(attribute(image::REPOSITORY)) && has_signed(rule))
}

fn verify(enforcer: &Handle, request: &Request) -> anyhow::Result<Vec<Edit>> {
    ensure!(
        !enforcer.policy().is_image_revoked(request.id),
        "it was revoked; `binauth image enroll` lifts that"
    );
    let mut command = child::cli_of_daemon();
    command.args(["hook", "signed-image"]);
    let mut child = Child::spawn(
        command,
        child::input(&serde_json::to_vec(request)?)?,
        Some(TIMEOUT),
    )?;
    let (records, _) = child.receive::<Result<Vec<Record>, String>>(MAX_ANSWER_LEN)?;
    let mut origins = Origins::default();
    let edit = |mut record: Record| {
        origins.share(&mut record.origin);
        Edit::AddToImage(record)
    };
    Ok(records
        .map_err(anyhow::Error::msg)?
        .into_iter()
        .map(edit)
        .collect())
}

fn submit(enforcer: &Handle, events: &Events, edits: Vec<Edit>) -> anyhow::Result<()> {
    events.flush_measurements();
    let options = Options::by(Initiator::ImageSignature);
    enforcer
        .change(Change::new(
            Action::SignedImages(edits),
            options,
            Actor::daemon(),
        ))
        .map(drop)
}
