//! What is isolated, in words.

use ibscope_core::isolation::IsolationMode;
use ibscope_core::model::{IsolationStage, counted, time, word};

use crate::api::isolation::{IsolatedLink, IsolationStatus};

pub fn tally(status: &IsolationStatus) -> String {
    let counts = [
        (status.isolated, "isolated"),
        (status.drained, "with a drained host"),
        (status.on_probation, "on probation"),
        (status.refused, "refused"),
    ];
    let counts = counts
        .into_iter()
        .filter(|&(count, _)| count > 0)
        .map(|(count, what)| format!("{} {what}", counted(count, "link")));
    let budget = (status.mode != IsolationMode::Off).then(|| format!("the budget allows {} more", status.budget_left));
    let stop = match (&status.pause, &status.stopped) {
        (Some(pause), _) => Some(format!(
            "paused by {} until {}{}",
            pause.user,
            pause.until.map_or("`ibscope isolation resume`".to_owned(), time::show),
            pause.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default()
        )),
        (None, stopped) => stopped.as_ref().map(|reason| format!("stopped, since {reason}")),
    };
    [word(status.mode)].into_iter().chain(counts).chain(budget).chain(stop).collect::<Vec<_>>().join("; ")
}

/// What was done, and what comes next.
pub fn stage(link: &IsolatedLink) -> String {
    let (port, host, until) = (&link.ends[0], link.host.as_deref().unwrap_or_default(), link.until.map(time::show));
    let done = match (link.stage, until) {
        (IsolationStage::Noticed, _) => "It waits for the next sweep, in case other links go bad with it".to_owned(),
        (IsolationStage::Refused, _) => "Nothing was done".to_owned(),
        (IsolationStage::Advised, _) if link.host.is_some() => {
            format!("With `mode = \"act\"`, {host} would be drained")
        }
        (IsolationStage::Advised, _) => format!("With `mode = \"act\"`, {port} would be disabled"),
        (IsolationStage::Isolating, _) => format!("{port} is being disabled"),
        (IsolationStage::Isolated, Some(until)) => {
            format!("{port} is disabled. It has a new part, and is enabled at {until}")
        }
        (IsolationStage::Isolated, None) => {
            format!("{port} is disabled until it has a new serial, or you type `ibscope isolation repaired`")
        }
        (IsolationStage::Draining, _) => format!("{host} is being drained"),
        (IsolationStage::Drained, _) => format!("{host} is drained until its link has passed a probation"),
        (IsolationStage::Probation, Some(until)) => format!("It is cleared at {until}, if it stays sound"),
        (IsolationStage::Probation, None) => "Its probation starts when it is up, and has no problem".to_owned(),
        (IsolationStage::Resuming, _) => format!("{host} is being resumed"),
        (IsolationStage::Exempt, until) => format!("It is left alone until {}", until.unwrap_or_default()),
    };
    link.refusal.as_ref().map_or(done.clone(), |reason| format!("{done}: {reason}"))
}

pub fn describe(link: &IsolatedLink) -> String {
    let failed =
        (link.failed_probations > 0).then(|| format!("It has failed {}", counted(link.failed_probations, "probation")));
    let lines =
        [link.cause.clone()].into_iter().chain(link.evidence.iter().cloned()).chain(failed).chain([stage(link)]);
    let body: String = lines.map(|line| format!("  {}.\n", line.trim_end_matches('.'))).collect();
    format!(
        "{}  {} and {}  since {}\n{body}",
        word(link.stage).to_uppercase(),
        link.ends[0],
        link.ends[1],
        time::show(link.since)
    )
}
