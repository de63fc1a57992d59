use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use super::{PortFiles, read};
use crate::counter::{Counter, CounterSet, Reading, Values};

/// A read of a restricted function writes to the kernel log each time that it fails.
const SLOWEST_RETRY: Duration = Duration::from_secs(600);

/// Reads a port's counter files, and remembers which of them not to touch for a while.
#[derive(Debug, Default)]
pub struct CounterFiles {
    failed: BTreeMap<String, Failing>,
}

#[derive(Clone, Copy, Debug)]
struct Failing {
    since: Duration,
    last_try: Duration,
}

impl Failing {
    /// A file is left alone for half as long as it has been failing, so one failure costs one reading.
    fn is_due(self, now: Duration) -> bool {
        now >= self.last_try + (self.last_try.saturating_sub(self.since) / 2).min(SLOWEST_RETRY)
    }
}

impl CounterFiles {
    /// Each file is a query of its own, so the values are not of one instant.
    pub fn read(&mut self, port: &PortFiles, now: Duration) -> Reading {
        let mut reading = Reading::default();
        let mut ordinary = Values::default();
        let is_old_ofed = super::list(&port.path.join("counters_ext")).is_ok();
        for counter in Counter::all() {
            let (file, old_ofed_file) = file_names(counter);
            if let Some(value) =
                old_ofed_file.filter(|_| is_old_ofed).and_then(|name| self.value(port, "counters_ext", name, now))
            {
                reading.wide.set(counter, value);
            } else if let Some(value) = self.value(port, "counters", file, now) {
                ordinary.set(counter, value);
            }
        }
        // The traffic files have 32 or 64 bits under the same names. The unicast files exist
        // only beside 64-bit ones.
        let is_wide = |(counter, value): (Counter, u64)| counter.narrow_max().is_none_or(|max| value > max);
        let traffic_is_wide = ordinary.only(CounterSet::TRAFFIC).iter().any(is_wide);
        for (counter, value) in ordinary.iter() {
            if is_wide((counter, value)) || (traffic_is_wide && counter.is_traffic()) {
                reading.wide.set(counter, value);
            } else {
                reading.narrow.set(counter, value);
            }
        }
        reading
    }

    fn value(&mut self, port: &PortFiles, folder: &str, name: &str, now: Duration) -> Option<u64> {
        let file = format!("{folder}/{name}");
        if self.failed.get(&file).is_some_and(|failing| !failing.is_due(now)) {
            return None;
        }
        let number = |text: String| text.parse().map_err(|_| io::Error::other(format!("it holds \"{text}\"")));
        match read(&port.path.join(&file)).and_then(number) {
            Ok(value) => {
                self.failed.remove(&file);
                Some(value)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                let since = self.failed.get(&file).map_or(now, |failing| failing.since);
                if self.failed.insert(file.clone(), Failing { since, last_try: now }).is_none() {
                    tracing::warn!("{port}: leaving out {file}: {error}");
                }
                None
            }
        }
    }
}

/// A counter's file in `counters/`, and in the `counters_ext/` of old OFED releases.
pub fn file_names(counter: Counter) -> (&'static str, Option<&'static str>) {
    match counter {
        Counter::XmitData => ("port_xmit_data", Some("port_xmit_data_64")),
        Counter::RcvData => ("port_rcv_data", Some("port_rcv_data_64")),
        Counter::XmitPackets => ("port_xmit_packets", Some("port_xmit_packets_64")),
        Counter::RcvPackets => ("port_rcv_packets", Some("port_rcv_packets_64")),
        Counter::UnicastXmitPackets => ("unicast_xmit_packets", Some("port_unicast_xmit_packets")),
        Counter::UnicastRcvPackets => ("unicast_rcv_packets", Some("port_unicast_rcv_packets")),
        Counter::MulticastXmitPackets => ("multicast_xmit_packets", Some("port_multicast_xmit_packets")),
        Counter::MulticastRcvPackets => ("multicast_rcv_packets", Some("port_multicast_rcv_packets")),
        Counter::XmitWait => ("port_xmit_wait", None),
        Counter::SymbolErrors => ("symbol_error", None),
        Counter::RcvErrors => ("port_rcv_errors", None),
        Counter::RcvRemotePhysicalErrors => ("port_rcv_remote_physical_errors", None),
        Counter::RcvSwitchRelayErrors => ("port_rcv_switch_relay_errors", None),
        Counter::XmitDiscards => ("port_xmit_discards", None),
        Counter::XmitConstraintErrors => ("port_xmit_constraint_errors", None),
        Counter::RcvConstraintErrors => ("port_rcv_constraint_errors", None),
        Counter::Vl15Dropped => ("VL15_dropped", None),
        Counter::LinkErrorRecovery
        | Counter::LinkDowned
        | Counter::LocalLinkIntegrityErrors
        | Counter::ExcessiveBufferOverrunErrors
        | Counter::Qp1Dropped => (counter.name(), None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sysfs::Sysfs;

    #[test]
    fn one_failure_costs_one_reading_and_a_file_that_keeps_failing_is_left_alone_for_ten_minutes() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("class/infiniband/hca/ports/1/counters");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("symbol_error"), "N/A (no PMA)\n").unwrap();
        let port = Sysfs::new(root.path()).devices()[0].port(1);
        let mut files = CounterFiles::default();
        let mut read_at = |seconds| files.read(&port, Duration::from_secs(seconds)).best(Counter::SymbolErrors);
        assert_eq!(read_at(0), None);
        std::fs::write(folder.join("symbol_error"), "7\n").unwrap();
        assert_eq!(read_at(1), Some(7));
        std::fs::write(folder.join("symbol_error"), "N/A (no PMA)\n").unwrap();
        assert_eq!([2, 4_000].map(&mut read_at), [None, None]);
        std::fs::write(folder.join("symbol_error"), "8\n").unwrap();
        assert_eq!([4_599, 4_600].map(read_at), [None, Some(8)]);
    }
}
