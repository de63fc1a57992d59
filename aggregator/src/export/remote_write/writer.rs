use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::anyhow;
use ibscope_common::PortId;
use ibscope_common::text::printable;
use ibscope_store::{CommitRange, StoreError};
use jiff::Timestamp;
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::receiver::Receiver;
use super::request::{Point, Request, STALE};
use super::series::Sent;
use crate::daemon::{Shared, WriterStatus};
use crate::export::metrics::ports::Port;
use crate::export::metrics::{Labels, own, physical};
use crate::net::outbound;
use ibscope_core::model::MonotonicTime;

/// Each makes 22 points, and receivers expect up to some ten thousand in a request.
const SAMPLES_IN_A_REQUEST: usize = 256;
const FIRST_RETRY_AFTER: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const SHORTEST_ROUND: Duration = Duration::from_secs(1);
/// A query looks back five minutes.
const LEVELS_EVERY: Duration = Duration::from_secs(60);
const LEVELS_IN_A_REQUEST: usize = 5_000;
/// A sample that is dated later than this from now was taken under a wrong clock, and is not sent.
const MOST_AHEAD_MILLISECONDS: i64 = 3_600_000;

/// Saved before each stretch is sent. After a crash the same requests are then made again, and a
/// receiver that refuses what it has had refuses nothing new with it.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    range: CommitRange,
    is_unsent: bool,
    newest: i64,
    ports: BTreeMap<PortId, Sent>,
}

impl Progress {
    /// After a wall clock that was ahead has been put right, what it has sent must not hold back what follows.
    fn forget_times_after(&mut self, latest: i64) {
        self.newest = self.newest.min(latest);
        for sent in self.ports.values_mut().filter(|sent| sent.until > latest) {
            sent.until = 0;
        }
    }
}

enum Answer {
    Taken,
    TooLarge(String),
    /// The specification forbids another try after any 4xx but 429.
    Refused(String),
    Failed {
        cause: String,
        retry_after: Option<Duration>,
    },
}

pub struct Writer<'a> {
    shared: &'a Shared,
    /// In the list of statuses.
    place: usize,
    receiver: &'a Receiver,
    stop: &'a CancellationToken,
    own_series: BTreeSet<(&'static str, Labels)>,
    next_levels: MonotonicTime,
}

impl<'a> Writer<'a> {
    pub fn new(shared: &'a Shared, place: usize, receiver: &'a Receiver, stop: &'a CancellationToken) -> Self {
        Self { shared, place, receiver, stop, own_series: BTreeSet::new(), next_levels: MonotonicTime::default() }
    }

    pub fn run(mut self) {
        let loaded = self.shared.archive.load_follower(&self.receiver.name);
        let mut progress =
            loaded.inspect_err(|error| tracing::error!("remote write starts afresh: {error}")).ok().flatten();
        while !self.stop.is_cancelled() {
            match self.round(&mut progress) {
                Ok(true) => continue,
                Ok(false) => {
                    self.send_own();
                    self.send_levels();
                }
                Err(error) => self.note(Some(error.to_string())),
            }
            self.unless_stopped(tokio::time::sleep(self.shared.interval.clamp(SHORTEST_ROUND, LONGEST_WAIT)));
        }
        if let Some(progress) = &progress {
            self.save(progress);
        }
    }

    /// Sends one stretch. Returns whether another is to follow at once.
    fn round(&self, progress: &mut Option<Progress>) -> Result<bool, StoreError> {
        let archive = &self.shared.archive;
        let progress = match progress {
            Some(progress) => progress,
            None => {
                let newest = self.shared.clock.now().wall.as_millisecond();
                progress.insert(Progress { range: archive.present()?, newest, ..Progress::default() })
            }
        };
        let latest = || self.shared.clock.now().wall.as_millisecond() + MOST_AHEAD_MILLISECONDS;
        progress.forget_times_after(latest());
        if !progress.is_unsent {
            progress.range = archive.range_after(progress.range)?;
            progress.is_unsent = true;
            self.save(progress);
        }
        let (mut request, mut advanced, mut count) = (Request::default(), BTreeMap::<PortId, Sent>::new(), 0);
        for shard in 0..=u8::MAX {
            let mut samples = archive.samples_in(progress.range, shard, progress.newest)?;
            let (inventory, latest) = (self.shared.inventory(), latest());
            samples.retain(|(sample, _)| sample.end <= latest);
            samples.sort_by_key(|(sample, _)| (sample.port, sample.end));
            for some in samples
                .chunk_by(|one, other| one.0.port == other.0.port)
                .flat_map(|own| own.chunks(SAMPLES_IN_A_REQUEST))
            {
                let id = some[0].0.port;
                let Some(port) = Port::of(&inventory, id) else { continue };
                let sent = advanced.entry(id).or_insert_with(|| progress.ports.get(&id).cloned().unwrap_or_default());
                sent.add(&mut request, &port, some);
                count += some.len();
                if count >= SAMPLES_IN_A_REQUEST {
                    if !self.deliver(std::mem::take(&mut request), true) {
                        return Ok(true);
                    }
                    progress.ports.extend(std::mem::take(&mut advanced));
                    count = 0;
                }
            }
        }
        if self.deliver(request, true) {
            progress.ports.extend(advanced);
            progress.is_unsent = false;
            let until = progress.ports.values().map(|sent| sent.until).max();
            progress.newest = until.unwrap_or(progress.newest);
            self.update(|status| status.sent_until = until.and_then(|until| Timestamp::from_millisecond(until).ok()));
        }
        Ok(progress.range.is_behind())
    }

    /// These are not stored, so they are only ever sent as they are now.
    fn send_own(&mut self) {
        let (mut request, milliseconds) = (Request::default(), self.shared.clock.now().wall.as_millisecond());
        let mut gone = std::mem::take(&mut self.own_series);
        for family in own::families(self.shared) {
            for (labels, value) in family.series {
                request.add(family.name, labels.clone(), vec![Point { value, milliseconds }]);
                self.own_series.insert((family.name, labels));
            }
        }
        gone.retain(|series| !self.own_series.contains(series));
        for (name, labels) in gone {
            request.add(name, labels, vec![Point { value: STALE, milliseconds }]);
        }
        self.deliver(request, false);
    }

    /// The same goes for the series of modules and devices, which change far more slowly.
    fn send_levels(&mut self) {
        let (monitor, now) = (self.shared.monitor(), self.shared.clock.now());
        let Some(interval) = monitor.policy().physical_interval.filter(|_| now.monotonic >= self.next_levels) else {
            return;
        };
        self.next_levels = now.monotonic + interval.min(LEVELS_EVERY);
        let milliseconds = now.wall.as_millisecond();
        for family in physical::families(&monitor, now) {
            for some in family.series.chunks(LEVELS_IN_A_REQUEST) {
                let mut request = Request::default();
                for (labels, value) in some {
                    request.add(family.name, labels.clone(), vec![Point { value: *value, milliseconds }]);
                }
                if !self.deliver(request, false) {
                    return;
                }
            }
        }
    }

    /// Tries until the receiver has taken it or refused it for good. Returns false if we are stopping first.
    /// One that takes only our own few series is still failing.
    fn deliver(&self, mut request: Request, is_of_ports: bool) -> bool {
        let (points, mut wait) = (request.point_count() as u64, FIRST_RETRY_AFTER);
        let Some(body) = request.body(&self.receiver.labels).ok().filter(|_| points > 0) else {
            return !self.stop.is_cancelled();
        };
        while let Some(answer) = self.unless_stopped(self.post(body.clone())) {
            let refusal = match answer {
                Answer::Taken => None,
                Answer::TooLarge(_) if request.series.len() > 1 => {
                    let later = Request { series: request.series.split_off(request.series.len() / 2) };
                    return self.deliver(request, is_of_ports) && self.deliver(later, is_of_ports);
                }
                Answer::TooLarge(cause) | Answer::Refused(cause) => Some(cause),
                Answer::Failed { cause, retry_after } => {
                    self.note(Some(cause));
                    self.unless_stopped(tokio::time::sleep(
                        retry_after.map_or(wait, |asked| asked.max(FIRST_RETRY_AFTER)),
                    ));
                    wait = (wait * 2).min(LONGEST_WAIT);
                    continue;
                }
            };
            self.update(|status| *(if refusal.is_some() { &mut status.refused } else { &mut status.sent }) += points);
            if is_of_ports || refusal.is_some() || wait > FIRST_RETRY_AFTER {
                self.note(refusal);
            }
            return true;
        }
        false
    }

    async fn post(&self, body: Vec<u8>) -> Answer {
        let Receiver { url, headers, token_file, timeout, .. } = self.receiver;
        let exchange = async {
            let mut answer = outbound::post(url.clone(), headers.clone(), token_file.as_deref(), body).await?;
            let (status, reason) = (answer.status(), answer.chunk().await.ok().flatten().unwrap_or_default());
            let cause = format!("it answered {status}: {}", printable(reason[..reason.len().min(200)].trim_ascii()));
            anyhow::Ok(match status {
                _ if status.is_success() => Answer::Taken,
                StatusCode::PAYLOAD_TOO_LARGE => Answer::TooLarge(cause),
                _ if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS => Answer::Refused(cause),
                _ => Answer::Failed { cause, retry_after: outbound::retry_after(&answer) },
            })
        };
        let answered = tokio::time::timeout(*timeout, exchange)
            .await
            .unwrap_or_else(|_| Err(anyhow!("it did not answer in time")));
        answered.unwrap_or_else(|error| Answer::Failed { cause: format!("{error:#}"), retry_after: None })
    }

    fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        Handle::current().block_on(self.stop.run_until_cancelled(work))
    }

    /// A full disk is a problem of its own, and must not stop the sending.
    fn save(&self, progress: &Progress) {
        if let Err(error) = self.shared.archive.save_follower(&self.receiver.name, progress) {
            tracing::debug!("cannot save the place of remote write: {error}");
        }
    }

    fn note(&self, error: Option<String>) {
        self.update(|status| {
            match (&status.error, &error) {
                (None, Some(error)) => tracing::error!("remote write to {} is failing: {error}", status.name),
                (Some(_), None) => tracing::info!("remote write to {} works again", status.name),
                _ => {}
            }
            status.error = error;
        });
    }

    fn update(&self, change: impl FnOnce(&mut WriterStatus)) {
        change(&mut self.shared.health().remote_write[self.place]);
    }
}
