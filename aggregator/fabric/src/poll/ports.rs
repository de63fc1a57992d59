//! Reading the ports of one device in a sweep, with as few MADs as show all that they have counted.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::future::join_all;
use ibscope_common::counter::CounterSet;
use ibscope_common::mad::perf::PortCounters;
use ibscope_common::mad::{Client, MadError};
use ibscope_common::pma::{Pma, Snapshot};
use ibscope_core::model::ReadError;

use super::backoff::Backoff;
use super::sums::PortSums;

/// Timeouts in a row after which the rest of a device's ports are not waited for.
const STRIKES: u32 = 2;

pub struct PortReader<'a> {
    client: &'a Client,
    pma: &'a Pma,
    /// How many ports are read side by side.
    readers: usize,
    deadline: Option<Duration>,
    snapshots: RefCell<Vec<(u8, Snapshot)>>,
    last_error: RefCell<Option<ReadError>>,
    begun: Cell<usize>,
    strikes: Cell<u32>,
    wide_strikes: Cell<u32>,
}

impl<'a> PortReader<'a> {
    pub fn new(client: &'a Client, pma: &'a Pma, was_silent: bool, interval: Duration) -> Self {
        Self {
            client,
            pma,
            // A device that was silent last time takes one place in the window, not two.
            readers: if was_silent { 1 } else { client.limits().per_device as usize },
            // Under a rate cap it is we who are slow, not the device.
            deadline: (client.limits().per_second == 0).then(|| client.now() + interval.max(Duration::from_secs(5))),
            snapshots: RefCell::default(),
            last_error: RefCell::default(),
            begun: Cell::default(),
            strikes: Cell::default(),
            wide_strikes: Cell::default(),
        }
    }

    /// How many ports it has tried to read.
    pub fn begun(&self) -> usize {
        self.begun.get()
    }

    pub fn finish(self) -> (Vec<(u8, Snapshot)>, Option<ReadError>) {
        (self.snapshots.into_inner(), self.last_error.into_inner())
    }

    /// Both attributes of each port.
    pub async fn read_whole(&self, ports: &[u8]) {
        self.read_each(ports, async |port| self.whole(port).await).await;
    }

    /// The same counts of a switch, by way of its sum. `order` is `swept`, in the order in which to read them.
    pub async fn read_with_sum(&self, swept: &[u8], order: &[u8], sums: &mut PortSums, asking: &mut Backoff) {
        sums.begin_sweep(swept);
        let (due, others): (Vec<u8>, Vec<u8>) = order.iter().partition(|&&port| sums.is_due(port, swept));
        let sums = &RefCell::new(sums);
        let whole = async |port| {
            let read = self.whole(port).await;
            note_in(sums, port, &read);
            read
        };
        // The sum comes after the ports that are likely to have moved, so that it can still clear the others.
        self.read_each(&due, &whole).await;
        if others.is_empty() || self.has_given_up() {
            return;
        }
        let unchanged = self.ask_sum(swept, sums, asking).await;
        let quiet_or_whole = async |port| {
            let is_quiet = |&unchanged: &CounterSet| self.wants_wide() && sums.borrow().is_wide_enough(port, unchanged);
            let Some(unchanged) = unchanged.filter(is_quiet) else { return whole(port).await };
            let Ok(mut snapshot) = self.pma.read_wide(self.client, port).await else {
                // It may be only this attribute that fails.
                let read = self.pma.read_narrow(self.client, port).await;
                note_in(sums, port, &read);
                return read;
            };
            let narrow = sums.borrow().narrow_beside(port, &snapshot.reading.wide, unchanged);
            let Some(narrow) = narrow else { return whole(port).await };
            snapshot.reading.narrow = narrow;
            Ok(snapshot)
        };
        self.read_each(&others, quiet_or_whole).await;
    }

    /// Returns the counters that have moved on no port, if all errors are among them.
    async fn ask_sum(&self, swept: &[u8], sums: &RefCell<&mut PortSums>, asking: &mut Backoff) -> Option<CounterSet> {
        let read_other = async |port| {
            let read = self.pma.read_narrow(self.client, port).await;
            note_in(sums, port, &read);
            read.is_ok()
        };
        if !asking.is_due(self.client.now()) {
            return None;
        }
        let others = sums.borrow().others_due(swept);
        for port in others {
            read_other(port).await.then_some(())?;
        }
        sums.borrow().is_worth_asking().then_some(())?;
        let Ok(sum) = self.pma.read_narrow(self.client, PortCounters::ALL_PORTS).await else {
            asking.fail(self.client.now());
            return None;
        };
        *asking = Backoff::default();
        sums.borrow_mut().note_sum(sum.reading.narrow);
        if !sums.borrow().wants_search() {
            return sums.borrow().unchanged();
        }
        for port in (0..PortCounters::ALL_PORTS).filter(|port| !swept.contains(port)) {
            // Not every switch has counters for port 0. Any other refusal is of a number past its last port.
            let is_past_the_last = !read_other(port).await && port > 0;
            if is_past_the_last || self.is_late() || !sums.borrow().wants_search() {
                break;
            }
        }
        sums.borrow_mut().end_search();
        // What was read after the sum may be newer than it.
        None
    }

    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.client.now() > deadline)
    }

    fn wants_wide(&self) -> bool {
        self.wide_strikes.get() < STRIKES
    }

    async fn whole(&self, port: u8) -> Result<Snapshot, MadError> {
        if self.wants_wide() {
            self.pma.read(self.client, port).await
        } else {
            self.pma.read_narrow(self.client, port).await
        }
    }

    fn has_given_up(&self) -> bool {
        self.strikes.get() >= STRIKES || (self.strikes.get() > 0 && self.snapshots.borrow().is_empty())
    }

    async fn read_each(&self, ports: &[u8], read: impl AsyncFn(u8) -> Result<Snapshot, MadError>) {
        self.snapshots.borrow_mut().reserve(ports.len());
        let next = Cell::new(0);
        let reader = async || {
            while next.get() < ports.len() && self.strikes.get() < STRIKES {
                if self.is_late() {
                    return drop(self.last_error.replace(Some(ReadError::Slow)));
                }
                let port = ports[next.replace(next.get() + 1)];
                self.begun.set(self.begun.get() + 1);
                self.note(port, read(port).await);
                if self.has_given_up() {
                    return;
                }
            }
        };
        join_all((0..self.readers.min(ports.len())).map(|_| reader())).await;
    }

    fn note(&self, port: u8, read: Result<Snapshot, MadError>) {
        match read {
            Ok(snapshot) => {
                let missed_wide = self.pma.has_extended() && snapshot.reading.wide.present().is_empty();
                self.wide_strikes.set(if missed_wide { self.wide_strikes.get() + 1 } else { 0 });
                self.strikes.set(0);
                self.snapshots.borrow_mut().push((port, snapshot));
            }
            Err(error) => {
                self.strikes.set(if matches!(error, MadError::Status(_)) { 0 } else { self.strikes.get() + 1 });
                self.last_error.replace(Some(ReadError::Failed(error)));
            }
        }
    }
}

fn note_in(sums: &RefCell<&mut PortSums>, port: u8, read: &Result<Snapshot, MadError>) {
    sums.borrow_mut().note_reading(port, read.as_ref().ok().map(|snapshot| &snapshot.reading));
}
