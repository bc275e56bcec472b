//! Decides what several passes amount to. No pass takes a lock, so one alone proves nothing.

use super::{
    pass::Outcome,
    report::{Area, Blind, Suspicion},
};

const SIGHTINGS: usize = 3;
const MAX_PASSES: usize = 6;

/// Runs `pass` until each suspicion of the first has been seen thrice or has gone. `pass` returns
/// only what is news, and the time. Gives the last outcome, and what is certain with when it was
/// first seen.
pub(super) fn confirm(
    mut pass: impl FnMut(usize) -> (Outcome, u64),
) -> (Outcome, Vec<(Suspicion, u64)>) {
    let mut open: Vec<((Area, Suspicion), u64, usize)> = Vec::new();
    let (mut certain, mut unseen) = (Vec::new(), Area::ALL.to_vec());
    let mut last = Outcome::default();
    for number in 0..MAX_PASSES {
        let (outcome, time) = pass(number);
        open.retain_mut(|(suspicion, _, sightings)| {
            let is_there = outcome.suspicions.contains(suspicion);
            *sightings += usize::from(is_there);
            is_there || outcome.was_disturbed(suspicion.0)
        });
        // What appears later is left to the next check, or a busy host's would never end.
        for suspicion in outcome
            .suspicions
            .iter()
            .filter(|it| unseen.contains(&it.0))
        {
            let is_open = open.iter().any(|(it, ..)| it == suspicion);
            if !is_open && certain.iter().all(|(it, _)| *it != suspicion.1) {
                open.push((suspicion.clone(), time, 1));
            }
        }
        let done = open.extract_if(.., |(.., sightings)| *sightings >= SIGHTINGS);
        certain.extend(done.map(|((_, suspicion), time, _)| (suspicion, time)));
        unseen.retain(|&area| outcome.was_disturbed(area));
        last = outcome;
        if open.is_empty() && unseen.is_empty() {
            break;
        }
    }
    for ((area, _), ..) in open {
        last.bytes.remove(&area);
        last.note(area, Err(Blind::Busy));
    }
    (last, certain)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::report::Kind;

    /// Each pass is `.` for clean, `?` for disturbed, or a digit for what it saw. Gives the number
    /// of passes and of findings, and whether the area counts as watched.
    fn after(passes: &str) -> (usize, usize, bool) {
        let mut count = 0;
        let (last, certain) = confirm(|number| {
            let mut outcome = Outcome::default();
            let seen = match passes.as_bytes()[number] {
                b'.' => Ok((1, Vec::new())),
                b'?' => Err(Blind::Busy),
                digit => Ok((1, vec![Suspicion::at(Kind::Code, 0, "", digit.into())])),
            };
            outcome.note(Area::KernelCode, seen);
            count += 1;
            (outcome, 0)
        });
        assert_eq!(last.bytes.is_empty(), !last.blind.is_empty());
        (count, certain.len(), last.blind.is_empty())
    }

    #[test]
    fn a_finding_takes_three_equal_sightings() {
        assert_eq!(after("."), (1, 0, true));
        assert_eq!(after("111"), (3, 1, true));
        assert_eq!(after("?1?11"), (5, 1, true));
        assert_eq!(after("11."), (3, 0, true));
        assert_eq!(after("12"), (2, 0, true));
    }

    #[test]
    fn what_stays_in_doubt_is_not_watched() {
        assert_eq!(after("??????"), (6, 0, false));
        assert_eq!(after("1????1"), (6, 0, false));
    }
}
