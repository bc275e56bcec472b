//! One plain line per message on standard error, which systemd passes to the journal. A journal
//! that has stopped reading costs lines, never time.

use std::{fmt, io};

use tracing::{Event, Level, Subscriber};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

#[derive(Default)]
pub(super) struct Log(Option<ErrorCounter>);

impl Log {
    pub(super) fn dropped_lines(&self) -> u64 {
        self.0.as_ref().map_or(0, ErrorCounter::dropped_lines) as u64
    }
}

struct Line {
    /// The journal takes a leading `<N>` as the priority.
    to_journal: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for Line
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        out.write_str(match *event.metadata().level() {
            _ if !self.to_journal => "binauthd: ",
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            _ => "<6>",
        })?;
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}

/// Lines still queued are written when the guard is dropped.
pub(super) fn start() -> (Log, WorkerGuard) {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(1024)
        .finish(io::stderr());
    let log = Log(Some(writer.error_counter()));
    let to_journal = std::env::var_os("JOURNAL_STREAM").is_some();
    tracing_subscriber::fmt()
        .event_format(Line { to_journal })
        .with_writer(writer)
        .init();
    (log, guard)
}

/// From now on a panic in any thread ends the process, for systemd to start a sound one.
pub(super) fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
