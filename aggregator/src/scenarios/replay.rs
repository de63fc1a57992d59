//! History that has to wait: in an agent's real outbox and spool, or for a store that fails.

use std::path::Path;

use futures_util::FutureExt;
use ibscope_agent::outbox::{SharedOutbox, Spool};
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::wire::{Access, BootId};
use ibscope_core::counters::Sample;
use ibscope_core::model::EventKind;

use super::rig::{Rig, host, seconds};

const SAMPLES_IN_A_DAY: u64 = 8_640;

fn outbox(folder: &Path, boot: u128, max_bytes: usize) -> SharedOutbox {
    let outbox = SharedOutbox::open(Spool::new(folder.join("spool")), BootId(boot), max_bytes).unwrap();
    outbox.set_cut_off(true);
    outbox
}

/// The aggregator is away for a day, in which the agent is restarted and then its host is rebooted.
fn after_a_day_alone(max_bytes: usize) -> (Rig, Vec<Sample>) {
    let (folder, port, mut rig) = (tempfile::tempdir().unwrap(), host(3), Rig::started());
    rig.start_agent("node3", port, 1, Access::Umad);
    rig.run(seconds(1));
    rig.fabric.set_load(port, 0.5);
    let mut waiting = outbox(folder.path(), 1, max_bytes);
    waiting.set_clock(rig.now().monotonic.0, rig.fabric.now());
    for number in 1..=SAMPLES_IN_A_DAY {
        rig.fabric.pass(seconds(10));
        rig.fabric.count(port, Counter::RcvErrors, 1);
        let batch = rig.sample("node3");
        waiting.push(batch.inventory, batch.readings);
        if number == 1_000 {
            waiting = outbox(folder.path(), 1, max_bytes);
        } else if number == 3_000 {
            rig.fabric.reset(port, CounterSet::ALL, CounterSet::ALL);
            rig.fabric.set_load(port, 0.0);
            rig.fabric.pass(seconds(300));
            rig.fabric.set_load(port, 0.5);
            waiting = outbox(folder.path(), 2, max_bytes);
        }
    }
    let mut rig = rig.restarted();
    rig.samples = Some(Vec::new());
    rig.start_agent("node3", port, 2, Access::Umad);
    let mut place = 0;
    while let Some((next, batch)) = waiting.next(place).now_or_never() {
        place = next;
        rig.deliver("node3", batch);
    }
    rig.save();
    let samples = rig.samples.take().unwrap();
    for counter in [Counter::RcvErrors, Counter::XmitData] {
        let stored: u64 = samples.iter().filter_map(|sample| sample.increments.get(counter)).sum();
        assert_eq!([stored, rig.total(port, counter).unwrap()], [rig.fabric.truth(port, counter); 2], "{counter}");
    }
    assert_eq!(rig.happened(EventKind::HostRebooted).len(), 1);
    (rig, samples)
}

#[test]
fn a_day_of_readings_is_replayed_each_at_its_own_time() {
    let (rig, samples) = after_a_day_alone(32 << 20);
    assert_eq!((samples.len() as u64, rig.happened(EventKind::BatchesDropped).len()), (SAMPLES_IN_A_DAY, 0));
    for (sample, before_now) in samples.iter().rev().zip((0..).step_by(10_000)).take(5_000) {
        assert!((sample.end + before_now).abs_diff(rig.now().wall.as_millisecond()) < 100);
    }
}

#[test]
fn past_the_spools_limit_old_samples_are_thinned_out_but_no_count_is_lost() {
    let (rig, samples) = after_a_day_alone(100_000);
    assert!(samples.len() < 1_000 && samples[1].milliseconds > 60_000);
    assert!(samples.iter().rev().take(100).all(|sample| sample.milliseconds == 10_000));
    assert!(!rig.happened(EventKind::BatchesDropped).is_empty());
}
