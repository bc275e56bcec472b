//! The one place where results become exit codes.

use std::{io, process::ExitCode};

use binauth_service::control::ClientError;
use binauth_sources::signed::files::StrayCrl;

use super::output::warn;

/// How a command ended, when nothing went wrong in running it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Done, allowed or valid: exit code 0.
    Success,
    /// Refused, modified, invalid, affected, or some items skipped: exit code 1.
    Negative,
    /// The exit code of a command that we ran.
    PassedOn(u8),
}

impl Outcome {
    pub(crate) fn success_if(success: bool) -> Self {
        if success {
            Self::Success
        } else {
            Self::Negative
        }
    }
}

/// Errors with an exit code of their own. Any other error is exit code 3.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Stop {
    /// The request was understood and turned down, or its input is invalid: exit code 1.
    #[error("{0}")]
    Declined(String),
    /// Wrong usage that the argument parser cannot see: exit code 2.
    #[error("{0}")]
    Usage(String),
}

pub(crate) fn exit_code(result: anyhow::Result<Outcome>) -> ExitCode {
    let error = match result {
        Ok(Outcome::Success) => return ExitCode::SUCCESS,
        Ok(Outcome::Negative) => return ExitCode::from(1),
        Ok(Outcome::PassedOn(code)) => return ExitCode::from(code),
        Err(error) => error,
    };
    // The reader of our output, such as `head`, has seen enough.
    let reader_left = error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
    if !reader_left {
        warn(format_args!("{error:#}"));
    }
    ExitCode::from(match error.downcast_ref() {
        Some(Stop::Declined(_)) => 1,
        Some(Stop::Usage(_)) => 2,
        None if matches!(error.downcast_ref(), Some(ClientError::Declined(_))) => 1,
        None if error.is::<StrayCrl>() => 1,
        None => 3,
    })
}
