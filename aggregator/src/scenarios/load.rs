//! Load is over the time that really passed, at the rate that the link had then.

use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::pma::{Purpose, Snapshot};
use ibscope_common::{Rate, Speed, Width};
use ibscope_core::model::{NodeReadings, Report, link_id};
use ibscope_core::monitor::Input;
use ibscope_sim::FatTree;
use proptest::prelude::*;

use super::rig::{Rig, host, leaf, seconds};

/// The jitter that is let through, on the shortest span that makes a rate.
const TOLERANCE: f64 = 0.065;

#[derive(Clone, Debug)]
enum Step {
    /// The reader is held up for so many milliseconds between the answer and its clock.
    Read(u64),
    Retrain(Rate),
}

fn step() -> impl Strategy<Value = Step> {
    let rates = [
        Rate::new(Width::X1, Speed::Sdr),
        Rate::new(Width::X4, Speed::Edr),
        FatTree::RATE,
        Rate::new(Width::X4, Speed::Ndr),
    ];
    prop_oneof![4 => Just(Step::Read(0)), 3 => (0..900u64).prop_map(Step::Read), 1 => prop::sample::select(rates.to_vec()).prop_map(Step::Retrain)]
}

fn read(rig: &mut Rig, held_up: u64) {
    rig.fabric.pass(Duration::from_millis(1_000 - held_up.min(400)));
    let (started, reading) = (rig.fabric.now(), rig.fabric.reading(leaf(2, 1)));
    rig.fabric.pass(Duration::from_millis(held_up));
    let snapshots = vec![(1, Snapshot { started, finished: rig.fabric.now(), purpose: Purpose::Sample, reading })];
    rig.handle(Input::Fabric(Box::new(Report::Read(NodeReadings {
        lid_port: leaf(2, 0),
        snapshots,
        confirmed: true,
        error: None,
    }))));
    rig.save();
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_shown_and_stored_is_the_true_share(load in 0.05..1.0f64, steps in prop::collection::vec(step(), 1..25)) {
        check(load, &steps);
    }
}

fn check(load: f64, steps: &[Step]) {
    let (mut rig, mut rate) = (Rig::listening_with("interval = '1s'"), FatTree::RATE);
    let link = link_id(leaf(2, 1), host(5));
    let shown = |rig: &Rig| rig.monitor.utilisation(link, &rig.monitor.subnet().links()[&link], rig.now());
    let is_true = |share: f64| (share / load - 1.0).abs() <= TOLERANCE;
    rig.fabric.set_load(leaf(2, 1), load);
    rig.run(seconds(3));
    for step in steps {
        rig.samples = Some(Vec::new());
        match *step {
            Step::Read(held_up) => read(&mut rig, held_up),
            Step::Retrain(new) => {
                rig.fabric.set_rate(leaf(2, 1), new);
                rig.fabric.set_load(leaf(2, 1), load);
                rig.run(seconds(1) / 3);
                rate = new;
            }
        }
        assert!(
            shown(&rig).is_none_or(|share| is_true(share) && share <= 1.0),
            "{:?} is shown after {step:?}",
            shown(&rig)
        );
        let samples = rig
            .samples
            .iter()
            .flatten()
            .filter(|sample| sample.port == leaf(2, 1) && sample.increments.get(Counter::LinkDowned) == Some(0));
        for peak in samples.map(|sample| sample.flows[0].peak).filter(|&peak| peak > 0) {
            assert!(is_true(peak as f64 * 32.0 / rate.bits_per_second() as f64), "{peak} is stored after {step:?}");
        }
    }
    (0..30).for_each(|_| read(&mut rig, 0));
    assert!(shown(&rig).is_some_and(is_true));
}
