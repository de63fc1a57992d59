//! For the benchmarks, which need an aggregator on a simulated fabric and a store with a long past.

pub mod decoders;
pub mod later;
pub(crate) mod specimens;

use std::time::Duration;

use ibscope_common::counter::{CounterSet, Values};
use ibscope_common::mad::Transport;
use ibscope_common::{PortId, daemon};
use ibscope_core::counters::{Interval, Sample};
use ibscope_core::format::JournalEntry;
use ibscope_core::format::{Commit, Record};
use ibscope_core::jobs::JobRun;
use ibscope_core::model::{Job, MonotonicTime, Now, Report, Target};
use ibscope_fabric::poll::{LocalPort, Poller};
use ibscope_store::Store;
use jiff::Timestamp;

use crate::app::serve;
use crate::app::serve::Aggregator;
use crate::app::settings::Settings;

/// As `ibscope serve` does, until SIGTERM.
pub fn serve(transport: Box<dyn Transport + Send>, settings: &std::path::Path) -> anyhow::Result<()> {
    let settings = Settings::load(Some(settings))?;
    daemon::start_logging(settings.log_level);
    serve::on_runtime(async {
        let port = LocalPort { transport, name: "a simulated adapter".to_owned(), simulated: true };
        Aggregator::open(settings, |_, _| Ok(port))?.run(daemon::stop_on_signal()?).await
    })
}

/// The daemon's sweep with its default settings, and nothing after it.
pub struct Sweep(Poller);

impl Sweep {
    pub fn new(transport: Box<dyn Transport>) -> Self {
        let settings = Settings::default();
        Self(settings.poller(transport, settings.interval))
    }

    /// Takes each LID's holder and ports. Returns how many ports were read, and when the last of them was.
    pub fn run(&self, devices: &[(PortId, ibscope_common::Lid, Vec<u8>)]) -> (usize, Duration) {
        let targets = devices.iter().cloned().map(|(lid_port, lid, ports)| Target::new(lid_port, lid, ports));
        let started = self.0.client.now();
        let reports = self.0.complete(Job::Sweep { targets: targets.collect(), confirm: false });
        let all_readings =
            reports.iter().filter_map(|report| if let Report::Read(readings) = report { Some(readings) } else { None });
        let times: Vec<Duration> =
            all_readings.flat_map(|readings| &readings.snapshots).map(|(_, snapshot)| snapshot.finished).collect();
        (times.len(), times.into_iter().max().unwrap_or(started) - started)
    }
}

/// Adds samples to a store whose aggregator is stopped.
pub struct Past {
    store: Store,
    records: Vec<Record>,
}

impl Past {
    pub fn open(state_dir: &std::path::Path) -> anyhow::Result<Self> {
        let (store, records) = Store::open(state_dir, Settings::default().retention())?;
        Ok(Self { store, records })
    }

    /// Takes each port's end, span and increments. Without `with_state`, which is quicker, the store
    /// is not whole until a later head has had it.
    pub fn commit(
        &mut self,
        now: Timestamp,
        with_state: bool,
        counted: impl Iterator<Item = (PortId, Timestamp, Duration, Values)>,
    ) -> anyhow::Result<()> {
        let sample = |(port, wall, span, increments)| {
            let interval = Interval { end: MonotonicTime(0), span, skew: 0, increments, inexact: CounterSet::NONE };
            Sample::new(
                port,
                interval,
                Duration::ZERO,
                Now { uptime: Duration::ZERO, monotonic: MonotonicTime(0), wall },
            )
        };
        let samples: Vec<Sample> = counted.map(sample).collect();
        let records =
            if with_state && self.store.position().wants_whole(now) { self.records.clone() } else { Vec::new() };
        self.store.commit(now, &Commit { records, samples, ..Commit::default() })?;
        Ok(())
    }

    /// Takes each job's id and host list. They all end at `now`, after an hour.
    pub fn add_jobs(&mut self, now: Timestamp, jobs: impl Iterator<Item = (String, String)>) -> anyhow::Result<()> {
        let start = now.checked_sub(Duration::from_secs(3_600))?;
        let run = |(id, hosts)| JobRun {
            id,
            number: None,
            user: "someone".to_owned(),
            name: "a_name_of_24_characters_".to_owned(),
            hosts,
            start,
            end: Some(now),
            is_end_estimated: false,
            state: "completed".to_owned(),
            was_posted: false,
        };
        let journal = jobs.map(run).flat_map(|run| JournalEntry::of_run(&run)).collect();
        self.store.commit(now, &Commit { journal, ..Commit::default() })?;
        Ok(())
    }

    pub fn seal(&self, now: Timestamp) -> anyhow::Result<()> {
        Ok(self.store.archive().maintain(now, &|| true)?)
    }
}
