//! Audit or enforce, perhaps for a limited time.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Report what would be refused, and refuse nothing
    #[default]
    Audit,
    /// Refuse what is not enrolled
    Enforce,
}

impl Mode {
    pub fn enforce_if(enforces: bool) -> Self {
        if enforces { Self::Enforce } else { Self::Audit }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Audit => "audit",
            Self::Enforce => "enforce",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ModeSetting {
    pub mode: Mode,
    pub revert: Option<Revert>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revert {
    pub at: Timestamp,
    pub to: Mode,
}

impl ModeSetting {
    pub fn lasting(mode: Mode) -> Self {
        Self { mode, revert: None }
    }

    /// The mode once any deadline has passed.
    pub fn final_mode(self) -> Mode {
        self.revert.map_or(self.mode, |revert| revert.to)
    }

    pub fn mode_at(self, time: Timestamp) -> Mode {
        match self.revert {
            Some(revert) if revert.at <= time => revert.to,
            _ => self.mode,
        }
    }

    pub fn ever_enforces(self) -> bool {
        self.mode == Mode::Enforce || self.final_mode() == Mode::Enforce
    }

    /// The setting after a request for `mode`, until `deadline` if there is one. A trial of
    /// enforcement always ends in audit mode; a pause ends in whichever mode it interrupted.
    pub fn then(self, mode: Mode, deadline: Option<Timestamp>) -> Self {
        let to = match mode {
            Mode::Enforce => Mode::Audit,
            Mode::Audit => self.final_mode(),
        };
        Self {
            mode,
            revert: if to == mode {
                None
            } else {
                deadline.map(|at| Revert { at, to })
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Mode::*, *};

    #[test]
    fn a_deadline_never_ends_in_enforcement_that_nobody_confirmed() {
        let soon = Some(Timestamp::UNIX_EPOCH);
        let trial = ModeSetting::lasting(Audit).then(Enforce, soon);
        assert_eq!((trial.mode, trial.final_mode()), (Enforce, Audit));
        assert_eq!(trial.mode_at(Timestamp::MIN), Enforce);
        assert_eq!(trial.mode_at(Timestamp::MAX), Audit);
        assert_eq!(trial.then(Audit, soon), ModeSetting::lasting(Audit));
        assert_eq!(trial.then(Enforce, None), ModeSetting::lasting(Enforce));

        let pause = ModeSetting::lasting(Enforce).then(Audit, soon);
        assert_eq!((pause.mode, pause.final_mode()), (Audit, Enforce));
        assert_eq!(pause.then(Audit, soon), pause);
    }
}
