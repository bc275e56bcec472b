//! The part of `/metrics` about the bundle and the measurement list.

use binauth_trust::bundle::PollState;

use super::page::Page;
use crate::control::protocol::Status;

pub(super) fn render(page: &mut Page, status: &Status) {
    page.single(
        "bundle_serial",
        "The serial of the bundle in force, or 0.",
        status.bundle.as_ref().map_or(0, |bundle| bundle.serial),
    );
    if let Some(bundle) = &status.bundle {
        page.single(
            "bundle_age_seconds",
            "The time since the bundle was created.",
            bundle.age_seconds,
        );
        page.single(
            "bundle_missing_records",
            "Records of the bundle that were revoked or retired on this host.",
            bundle.missing_records,
        );
        page.single(
            "bundle_mode_differs",
            "1 if the mode is not the one that the bundle sets.",
            u8::from(bundle.mode_differs),
        );
        if let Some(expires) = bundle.expires {
            page.single(
                "bundle_expiry_timestamp_seconds",
                "When the bundle expires.",
                expires.as_second(),
            );
        }
    }
    if let Some(expiry) = status.signers_expire {
        page.single(
            "bundle_signers_expiry_timestamp_seconds",
            "When the last certificate that is trusted for bundles expires.",
            expiry.as_second(),
        );
    }
    if let Some(list) = status.measurements {
        page.single(
            "measurements",
            "Entries in the measurement list.",
            list.entries,
        );
        page.single(
            "measurements_complete",
            "0 if something may have run unrecorded since the boot.",
            u8::from(list.complete),
        );
    }
    if let Some(poll) = &status.poll {
        let states = PollState::ALL.map(|state| {
            (
                format!(r#"{{state="{state}"}}"#),
                u8::from(poll.state == state),
            )
        });
        page.family(
            "bundle_poll_state",
            "1 for the outcome of the last poll.",
            states,
        );
        page.single(
            "bundle_poll_failures_total",
            "Polls that could not read the source.",
            poll.failures,
        );
    }
}
