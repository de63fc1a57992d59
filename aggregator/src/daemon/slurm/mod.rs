//! Following Slurm through its own commands. One runs at a time, in a task that nothing else waits for.

mod command;
mod nodes;
mod output;

pub use nodes::order;

use std::sync::Arc;
use std::time::Duration;

use command::{FieldSeparator, run};
use ibscope_core::jobs::SlurmReport;
use ibscope_core::monitor::Input;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::shared::{Shared, SlurmStatus};

/// The pause after a command, in multiples of the time that it took: a slow controller is asked less.
const PAUSE: u32 = 4;
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// However many hosts go down.
const SHORTEST_PAUSE_FOR_NODES: Duration = Duration::from_secs(2);
const ACCOUNTING_INTERVALS: u32 = 10;
/// The database may hear of a job's end this late.
const ACCOUNTING_LAG: Duration = Duration::from_secs(120);
/// In one query, and in all after a time in which we did not run.
const LONGEST_ACCOUNTING_QUERY: Duration = Duration::from_secs(6 * 3_600);
const LONGEST_CATCHING_UP: Duration = Duration::from_secs(14 * 86_400);

#[derive(Clone, Copy, PartialEq)]
enum Question {
    Nodes,
    Queue,
    Accounting,
}

struct Turn {
    question: Question,
    due: Instant,
    not_before: Instant,
    failures: u32,
}

/// It ends with the engine.
pub async fn follow(shared: Arc<Shared>, interval: Duration) {
    shared.health().slurm = Some(SlurmStatus::default());
    let first = |question| Turn { question, due: Instant::now(), not_before: Instant::now(), failures: 0 };
    let mut turns = [Question::Nodes, Question::Queue, Question::Accounting].map(first);
    let mut accounted = shared.monitor().jobs().slurm().accounted;
    loop {
        let Some(next) = (0..turns.len()).min_by_key(|&place| turns[place].due) else { return };
        tokio::select! {
            () = sleep_until(turns[next].due) => {}
            () = shared.host_went_down.notified(), if turns[0].due > turns[0].not_before => {
                turns[0].due = turns[0].not_before;
                continue;
            }
        }
        let (turn, started, now) = (&mut turns[next], Instant::now(), shared.clock.now().time());
        let answer = ask(turn.question, now, accounted, turn.failures).await;
        note(&shared, turn.question, &answer);
        turn.failures = if answer.is_ok() { 0 } else { turn.failures.saturating_add(1) };
        let is_catching_up = matches!(answer, Ok((SlurmReport::Accounted(until, _), _)) if until < now);
        let usual = if turn.question == Question::Accounting && !is_catching_up {
            interval * ACCOUNTING_INTERVALS
        } else {
            interval
        };
        let backoff = (usual * (1 << turn.failures.saturating_sub(1).min(10))).min(LONGEST_BACKOFF.max(usual));
        let pause = (started.elapsed() * PAUSE).min(LONGEST_BACKOFF);
        turn.due = started + backoff.max(started.elapsed() + pause);
        turn.not_before = if answer.is_ok() { Instant::now() + pause.max(SHORTEST_PAUSE_FOR_NODES) } else { turn.due };
        let Ok((report, _)) = answer else { continue };
        if let SlurmReport::Accounted(until, _) = report {
            accounted = Some(until);
        }
        if shared.tell(Input::Slurm(report)).await.is_err() {
            return;
        }
    }
}

/// With why the first job that makes no sense was left out.
type Answer = Result<(SlurmReport, Option<String>), String>;

async fn ask(question: Question, now: Timestamp, accounted: Option<Timestamp>, failures: u32) -> Answer {
    let separator = FieldSeparator::new();
    let earlier = |time: Timestamp, by: Duration| time.checked_sub(by).unwrap_or(time);
    let since = earlier(accounted.unwrap_or(now).clamp(earlier(now, LONGEST_CATCHING_UP), now), ACCOUNTING_LAG);
    // A query that has failed may have been too large.
    let until =
        since.checked_add(LONGEST_ACCOUNTING_QUERY / (1 << failures.min(5))).map_or(now, |until| until.min(now));
    let printed = match question {
        Question::Nodes => run("sinfo", &["--noheader", "--all", "--format=%T %N"]).await?,
        Question::Queue => {
            let format: String = output::QUEUE_FIELDS.iter().map(|field| format!("{field}{separator}")).collect();
            run(
                "squeue",
                &[
                    "--noheader",
                    "--all",
                    &format!("--states={}", output::STARTED_STATES),
                    &format!("--format={format}"),
                ],
            )
            .await?
        }
        Question::Accounting => {
            let [since, until] = [since, until]
                .map(|time| time.to_zoned_datetime(TimeZone::UTC).strftime("%Y-%m-%dT%H:%M:%S").to_string());
            let fields = format!("--format={}", output::ACCOUNTING_FIELDS.join(","));
            let filter = ["--allusers", "--allocations", "--duplicates", "--starttime", &since, "--endtime", &until];
            run(
                "sacct",
                &[&filter[..], &["--noheader", "--parsable", &format!("--delimiter={separator}"), &fields]].concat(),
            )
            .await?
        }
    };
    let parse = move || {
        let runs = || output::runs(&printed, &separator.to_string(), now);
        match question {
            Question::Nodes => Ok((SlurmReport::PoweredDown(now, output::powered_down(&printed)?), None)),
            Question::Queue => runs().map(|(runs, left_out)| (SlurmReport::Queue(now, runs), left_out)),
            // The accounting may keep a job as running for ever, so only the controller is believed about that.
            Question::Accounting => runs().map(|(runs, left_out)| {
                (SlurmReport::Accounted(until, runs.into_iter().filter(|run| run.end.is_some()).collect()), left_out)
            }),
        }
    };
    spawn_blocking(parse).await.map_err(|error| error.to_string())?
}

fn note(shared: &Shared, question: Question, answer: &Answer) {
    let mut health = shared.health();
    let status = health.slurm.get_or_insert_default();
    let (error, what) = match question {
        Question::Nodes => (&mut status.nodes_error, "nodes"),
        Question::Queue => (&mut status.error, "jobs"),
        Question::Accounting => (&mut status.accounting_error, "accounting"),
    };
    match (&*error, answer) {
        (None, Err(cause)) if question == Question::Accounting => {
            tracing::info!("Slurm's accounting cannot be read: {cause}")
        }
        (None, Err(cause)) => tracing::warn!("Slurm's {what} cannot be read: {cause}"),
        (Some(_), Ok(_)) => tracing::info!("Slurm's {what} can be read again"),
        _ => {}
    }
    *error = answer.as_ref().err().cloned();
    if let Ok((_, Some(cause))) = answer {
        status.left_out = Some(cause.clone());
    }
}
