//! Why containers' images were not admitted, for the events that follow from that.

use std::{collections::HashMap, sync::Mutex};

use binauth_host::sync::lock;
use binauth_policy::{Digest, Reason};

const MAX_IMAGES: usize = 1024;
const MAX_CHARACTERS: usize = 1000;

pub(in crate::daemon) const UNCOVERED: &str = "No profile covers this container: see \
    /usr/share/binauth/profiles/container-host.toml";

#[derive(Default)]
pub(crate) struct ImageRefusals(Mutex<HashMap<Digest, (Reason, String)>>);

impl ImageRefusals {
    pub(crate) fn set(&self, image: Digest, refusal: Option<(Reason, String)>) {
        let mut all = lock(&self.0);
        if all.len() >= MAX_IMAGES {
            all.clear();
        }
        match refusal {
            Some((reason, text)) => {
                all.insert(image, (reason, text.chars().take(MAX_CHARACTERS).collect()))
            }
            None => all.remove(&image),
        };
    }

    /// The reason and the advice for a container of this image that may run nothing.
    pub(crate) fn of(&self, image: Option<Digest>) -> (Reason, String) {
        let Some(image) = image else {
            let text = "Its image is in no store of podman, Docker or containerd, so only images = \"any\" allows it.";
            return (Reason::ImageNotEnrolled, text.into());
        };
        let known = lock(&self.0).get(&image).cloned();
        let text = "Its image is not enrolled. To allow it: binauth image enroll IMAGE";
        known.unwrap_or((Reason::ImageNotEnrolled, text.into()))
    }
}
