//! Turning readings and changes of links into evidence.

use std::time::Duration;

use ibscope_common::counter::{CounterSet, Reading};
use ibscope_common::{Guid, PortId};

use super::Diagnosis;
use crate::counters::Interval;
use crate::diagnose;
use crate::diagnose::{Counted, DownSource, FabricView, Involuntary, Judge, LastingRise, PHYSICAL, Rules, Signal};
use crate::model::{LinkId, MonotonicTime};
use crate::monitor::counters::FecIncrement;
use crate::physical::{Device, PhysicalPort};
use crate::topology::Selection;

/// After a link has changed. It lets the traps of one fault arrive together.
const SOONEST_PASS: Duration = Duration::from_millis(100);

impl Diagnosis {
    pub fn note_interval(&mut self, port: PortId, interval: &Interval, is_up: bool, rules: &Rules) {
        self.evidence.take_in(port, interval, is_up, rules);
    }

    pub fn note_saturation(&mut self, port: PortId, reading: &Reading) {
        if CounterSet::ERRORS.iter().any(|counter| reading.is_saturated(counter)) {
            self.evidence.saturated.insert(port);
        } else {
            self.evidence.saturated.remove(&port);
        }
    }

    pub fn note_fec(&mut self, increment: FecIncrement, rules: &Rules, now: MonotonicTime) {
        let FecIncrement { port, since, corrected, uncorrectable } = increment;
        // Every fast link corrects blocks all the time, so they are kept only beside errors.
        let is_erring = uncorrectable > Some(0) || self.evidence.all().contains_key(&port);
        // A retrain may have changed the kind of FEC, so it only starts a new baseline.
        if !is_erring || !self.evidence.is_steady_since(port, since) {
            return;
        }
        for (signal, count) in [(Signal::UncorrectableBlocks, uncorrectable), (Signal::CorrectedBlocks, corrected)] {
            self.evidence.add(port, signal, Counted::in_one_reading((since, now), count.unwrap_or(0)), rules);
        }
    }

    /// The ports that have counted physical errors after `time`.
    pub fn erring_ports(&self, time: MonotonicTime) -> impl Iterator<Item = PortId> {
        self.evidence.all().keys().copied().filter(move |&port| {
            let mut signals = PHYSICAL.map(Signal::ForRule).into_iter().chain([Signal::UncorrectableBlocks]);
            signals.any(|signal| self.evidence.after(port, signal, time).is_some())
        })
    }

    /// Returns whether they are news.
    pub fn note_downs(&mut self, link: LinkId, source: DownSource, count: u64, now: MonotonicTime) -> bool {
        self.downs.note(link, source, count, now)
    }

    /// `like` is the raw BER of the port's like, where its own has risen.
    pub fn note_physical(
        &mut self,
        port: PortId,
        known: &PhysicalPort,
        peer: Option<&PhysicalPort>,
        rise: Option<LastingRise>,
        rules: &Rules,
    ) {
        let judge = Judge { rules, is_lasting: self.suspects.has_lasting_symptom(port) };
        let (has_symptom, strain) = (judge.has_symptom(known, peer), judge.strain(known, rise));
        if has_symptom || strain.is_some() || self.suspects.get(port).is_some() {
            self.suspects.note(port, has_symptom, strain, rules.quiet, known.read_at);
        }
    }

    pub fn note_health(&mut self, switch: Guid, device: &Device, now: MonotonicTime) {
        let whole = PortId::new(switch, 0);
        let has_symptom = diagnose::has_chassis_symptom(device, self.suspects.has_lasting_symptom(whole));
        self.suspects.note(whole, has_symptom, None, Duration::ZERO, now);
    }

    pub fn forget_strain(&mut self, port: PortId) {
        self.suspects.forget_strain(port);
    }

    pub fn forget_suspects(&mut self, is_meant: impl Fn(PortId) -> bool) {
        self.suspects.forget(is_meant);
    }

    pub fn note_retraining(&mut self, link: LinkId, time: MonotonicTime) {
        self.evidence.note_retraining(link, time);
    }

    /// A rescan has found the link up, down or retrained.
    pub fn note_link_change(&mut self, link: LinkId, now: MonotonicTime) {
        self.note_retraining(link, now);
        self.bring_pass_forward(now + SOONEST_PASS);
    }

    /// The traffic counters at the adapter's end of `link` were reset. Without an agent, that is the
    /// only sign of a reboot. `adapters` are those of its host.
    pub fn note_adapter_reset(&mut self, link: LinkId, adapters: Vec<Guid>, now: MonotonicTime) {
        if self.downs.is_unjudged(link) {
            self.reboot_grace.note_down(adapters, now);
        }
    }

    /// The links of these nodes get the time to train that they would after a reboot.
    pub fn note_start(&mut self, nodes: Vec<Guid>, now: MonotonicTime) {
        self.reboot_grace.note_down(nodes, now);
    }

    /// Returns the downs that can be judged by now, and that nothing accounts for.
    pub fn judge_downs(&mut self, fabric: &FabricView, now: MonotonicTime) -> Vec<Involuntary> {
        let downs = diagnose::judge_downs(&mut self.downs, fabric, &self.reboot_grace, now);
        for down in &downs {
            self.evidence.add(down.link[0], Signal::Downs, down.downs, fabric.rules);
        }
        downs
    }

    pub fn forget_evidence(&mut self, ports: impl IntoIterator<Item = PortId>) {
        for port in ports {
            self.evidence.forget(port, |_| true);
        }
    }

    /// The downs so far of the selected links count for nothing.
    pub fn forget_downs(&mut self, selection: &Selection) {
        self.downs.disregard(|link| link.iter().any(|&end| selection.contains(end)));
    }
}
