//! `binauth kernel check`.

use binauth_kernel::watch::Report;
use binauth_policy::text::counted;
use binauth_service::control::{
    Client,
    protocol::{Request, Status},
};

use super::{exit::Outcome, output::Output};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Check now, and print what is watched, what is not, and all that was found in this boot
    Check,
}

impl Action {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let report: Report = Client::connect()?.ask(&Request::CheckKernel)?;
        output.item(&report, describe(&report))?;
        anyhow::ensure!(
            !(report.watched.is_empty() && report.findings.is_empty()),
            "nothing could be checked"
        );
        Ok(Outcome::success_if(report.findings.is_empty()))
    }
}

fn describe(report: &Report) -> String {
    let watched = report.watched.iter().map(|it| match it.bytes {
        0 => format!("Watched:      {}", it.what),
        bytes => format!("Watched:      {}, {bytes} bytes", it.what),
    });
    let not_watched = report.not_watched.iter();
    let not_watched = not_watched.map(|it| format!("Not watched:  {}: {}", it.what, it.why));
    let findings = report.findings.iter();
    let findings = findings.map(|it| format!("FOUND:        {:.0} {it}", it.found));
    let is_clean = report.findings.is_empty() && !report.watched.is_empty();
    let verdict = is_clean.then(|| "No change was found in what is watched.".into());
    let lines: Vec<_> = watched
        .chain(not_watched)
        .chain(findings)
        .chain(verdict)
        .collect();
    lines.join("\n")
}

pub(super) fn status_line(status: &Status) -> Option<String> {
    let watch = status.kernel_watch.as_ref()?;
    let mut line = format!(
        "Kernel:     {}, checked at {:.0}",
        counted(status.kernel_findings, "finding"),
        watch.checked
    );
    let not_watched: Vec<_> = watch.not_watched.iter().map(ToString::to_string).collect();
    if !not_watched.is_empty() {
        line += &format!("; not watched: {}", not_watched.join(", "));
    }
    Some(line + "\n")
}
