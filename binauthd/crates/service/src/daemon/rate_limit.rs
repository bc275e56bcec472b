//! A token bucket.

use std::time::Instant;

pub(super) struct RateLimit {
    burst: f64,
    per_second: f64,
    left: f64,
    updated: Instant,
}

impl RateLimit {
    pub(super) fn new(burst: u64, per_second: u64) -> Self {
        Self {
            burst: burst as f64,
            per_second: per_second as f64,
            left: burst as f64,
            updated: Instant::now(),
        }
    }

    /// Spends `amount` if that much is left.
    pub(super) fn allows(&mut self, amount: u64) -> bool {
        self.allows_at(amount, Instant::now())
    }

    fn allows_at(&mut self, amount: u64, now: Instant) -> bool {
        let elapsed = now.duration_since(std::mem::replace(&mut self.updated, now));
        self.left = self
            .burst
            .min(self.left + elapsed.as_secs_f64() * self.per_second);
        let allowed = self.left >= amount as f64;
        if allowed {
            self.left -= amount as f64;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn refills_at_its_rate_up_to_its_burst() {
        let mut limit = RateLimit::new(4, 2);
        let start = limit.updated;
        let mut allows =
            |amount, seconds| limit.allows_at(amount, start + Duration::from_secs(seconds));
        assert!(allows(4, 0) && !allows(1, 0));
        assert!(!allows(3, 1) && allows(2, 1));
        assert!(!allows(5, 100) && allows(4, 100));
    }
}
