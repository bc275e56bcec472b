//! `binauth check`: the kernel's own verdict for the caller. It needs no daemon.

use std::path::PathBuf;

use anyhow::Context;
use binauth_host::inspect;
use binauth_kernel::touch_mapping;
use binauth_policy::RawPath;
use binauth_service::control::Verdict;
use rustix::mm::ProtFlags;
use serde::Serialize;

use super::{exit::Outcome, output::Output};

#[derive(Debug, clap::Args)]
pub(crate) struct Check {
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Answer {
    verdict: Verdict,
    #[serde(flatten)]
    path: RawPath,
}

impl Check {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let mut all_may_run = true;
        for path in self.files.into_iter().map(RawPath::from) {
            let mapped = inspect::open_regular(path.as_path())
                .and_then(|file| touch_mapping(file, ProtFlags::EXEC, 0));
            let verdict = match mapped {
                Ok(()) => Verdict::Allowed,
                Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ETXTBSY)) => {
                    Verdict::Denied
                }
                Err(error) => return Err(error).with_context(|| format!("cannot read {path}")),
            };
            all_may_run &= verdict == Verdict::Allowed;
            let text = format!("{path}: {verdict}");
            output.item(&Answer { verdict, path }, text)?;
        }
        Ok(Outcome::success_if(all_may_run))
    }
}
