//! Logs on standard error, for a terminal, a file or the journal.

use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;

pub use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::log_queue::{self, QueuedStderr};

/// Libraries stay quiet unless they have an error of their own.
pub fn start_logging(level: LevelFilter) {
    let filter = Targets::new().with_default(LevelFilter::ERROR.min(level)).with_target("ibscope", level);
    let format = tracing_subscriber::fmt::layer()
        .with_writer(|| QueuedStderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        // Reporting a failed write would panic when standard error is a full disk.
        .log_internal_errors(false);
    log_queue::start();
    let format = if is_journal() { format.event_format(ForJournal).boxed() } else { format.boxed() };
    tracing_subscriber::registry().with(format).with(filter).init();
}

/// The variable alone may have been inherited by a program whose output goes elsewhere.
fn is_journal() -> bool {
    let is_ours = |stream: String| {
        std::fs::metadata("/proc/self/fd/2").is_ok_and(|own| stream == format!("{}:{}", own.dev(), own.ino()))
    };
    std::env::var("JOURNAL_STREAM").is_ok_and(is_ours)
}

/// The journal keeps the time itself, and takes the priority from the start of the line.
struct ForJournal;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for ForJournal {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        write!(writer, "<{priority}>")?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
