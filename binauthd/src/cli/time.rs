//! Durations and moments as people type them.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil::DateTime, tz::TimeZone};

const MAX_DAYS: i64 = 366;

fn duration(text: &str) -> Option<SignedDuration> {
    text.parse::<Span>()
        .ok()?
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .ok()
}

/// A duration such as `90s`, `10m` or `1h 30m`.
pub(super) fn seconds(text: &str) -> Result<u32, String> {
    let seconds = duration(&text.to_lowercase()).map(|duration| duration.as_secs());
    let seconds = seconds.filter(|seconds| (1..=MAX_DAYS * 86_400).contains(seconds));
    seconds.map(|seconds| seconds as u32).ok_or(format!(
        "expected a duration such as 90s, 10m or 2h, of at most {MAX_DAYS}d"
    ))
}

/// The end of a time that starts now.
pub(super) fn after(seconds: u32) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds.into())
}

pub(super) fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system())
        .strftime("%F %T")
        .to_string()
}

/// A time with an offset, or a local time or date.
pub(super) fn date(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        let local = text.parse::<DateTime>().ok()?;
        Some(
            local
                .to_zoned_datetime(TimeZone::system())
                .ok()?
                .timestamp(),
        )
    })
}

/// A [`date`], or how long ago.
pub(super) fn moment(text: &str) -> Result<Timestamp, String> {
    let ago = || {
        Timestamp::now()
            .checked_sub(duration(&text.to_lowercase())?.abs())
            .ok()
    };
    date(text).or_else(ago).ok_or(
        "expected a time such as 2026-01-31 or 2026-01-31T12:00:00Z, or an age such as 10m or 7d"
            .into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations() {
        for (text, expected) in [
            ("90s", 90),
            ("10m", 600),
            ("10 Minutes", 600),
            ("1h 30m", 5400),
            ("2d", 172_800),
        ] {
            assert_eq!(seconds(text), Ok(expected), "{text}");
        }
        for text in ["", "10", "0s", "-1m", "400d", "soon"] {
            assert!(seconds(text).is_err(), "{text}");
        }
    }

    #[test]
    fn reads_moments() {
        assert_eq!(moment("1970-01-01T01:00:10+01:00").unwrap().as_second(), 10);
        assert!(moment("2026-01-31").unwrap() < moment("2026-01-31 12:00").unwrap());
        assert!(moment("2h ago").unwrap() < moment("1h").unwrap());
        assert!(moment("01/02/2026").is_err());
    }
}
