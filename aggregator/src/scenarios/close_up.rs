//! Close-ups, against loads that the simulator knows.

use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet};
use ibscope_core::model::Caveat;
use ibscope_fabric::poll::CloseUpRefusal;
use ibscope_sim::{Fabric, FatTree, PmaModel, Time};

use super::rig::{HEAD, Rig, TREE, host, leaf, policy, seconds};
use crate::api::Parameters;
use crate::api::close_up::{CloseUpDirection, directions, plan};
use crate::app::settings::Settings;

fn for_ten_seconds(selector: &str) -> Parameters {
    Parameters::default().with("select", selector).with("for", "10s")
}

/// `change` is called after each of `milliseconds` from the start, with its place.
fn close_up(
    rig: &Rig,
    selector: &str,
    milliseconds: &[u64],
    change: impl Fn(usize),
) -> (Vec<CloseUpDirection>, Vec<Caveat>) {
    let (links, order) = plan(&rig.monitor, &for_ten_seconds(selector)).ok().unwrap();
    let read = rig.with_poller(async |poller| {
        let start = poller.client.now();
        let changes = async {
            for (place, &time) in milliseconds.iter().enumerate() {
                poller.client.sleep_until(start + Duration::from_millis(time)).await;
                change(place);
            }
        };
        tokio::join!(poller.close_up(&order), changes).0.unwrap()
    });
    directions(&rig.monitor, &links, &read, order.pace)
}

fn percent(share: Option<f64>) -> Option<u8> {
    share.map(|share| (share * 100.0).round() as u8)
}

#[test]
fn a_burst_and_a_stall_that_the_mean_hides_are_shown_in_their_direction_and_at_their_time() {
    let rig = Rig::started();
    // A tick stands for 8 bytes, of 25 GB a second.
    let (found, caveats) = close_up(&rig, &host(5).to_string(), &[2_000, 2_300, 7_000, 7_400], |place| match place {
        0 | 1 => rig.fabric.set_load(host(5), [1.0, 0.0][place]),
        _ => rig.fabric.set_flow(leaf(2, 1), Counter::XmitWait, [0.5 * 25e9 / 8.0, 0.0][place - 2]),
    });
    let figures = |own: &CloseUpDirection| {
        (
            own.from.id(),
            [own.utilisation, own.peak_utilisation, own.stalled, own.peak_stalled].map(percent),
            own.steps.len(),
        )
    };
    assert_eq!(
        found.iter().map(figures).collect::<Vec<_>>(),
        [(leaf(2, 1), [Some(0), Some(0), Some(2), Some(50)], 100), (host(5), [Some(3), Some(100), None, None], 100)]
    );
    let busy = found[1].steps.iter().filter(|step| step.utilisation > Some(0.5));
    assert_eq!(busy.map(|step| (step.start_seconds * 10.0).round() as u8).collect::<Vec<_>>(), [20, 21, 22]);
    assert_eq!(caveats, []);
}

#[test]
fn what_cannot_be_measured_is_named_and_never_shown_as_idle_or_as_a_burst() {
    type Fault = fn(&Fabric);
    let faults: [(Fault, &str, Option<u8>); 4] = [
        (|fabric| fabric.set_silent(FatTree::leaf(2), true), "Not read, or", None),
        (|fabric| fabric.set_reported_guid(FatTree::leaf(2), FatTree::leaf(9)), "Not read, because", None),
        (|fabric| fabric.count(leaf(2, 1), Counter::XmitData, 5_000_000_000), "Its counters are updated", Some(100)),
        (|fabric| fabric.set_slow(FatTree::leaf(2), Duration::from_millis(90)), "Many steps are missing", Some(0)),
    ];
    for (fault, words, peak) in faults {
        let rig = Rig::started();
        let (found, caveats) = close_up(&rig, &host(5).to_string(), &[500], |_| fault(&rig.fabric));
        assert!(caveats.len() == 1 && caveats[0].text.starts_with(words), "{words}: {caveats:?}");
        assert_eq!(percent(found[0].peak_utilisation), peak, "{words}");
    }
}

#[test]
fn a_reset_or_a_stuck_counter_makes_no_rate() {
    let rig = Rig::started();
    rig.fabric.set_pma(FatTree::leaf(2), PmaModel::WideTraffic);
    rig.fabric.count(leaf(2, 1), Counter::XmitWait, u32::MAX.into());
    rig.fabric.set_load(leaf(2, 1), 0.25);
    let (found, caveats) = close_up(&rig, &host(5).to_string(), &[5_050], |_| {
        rig.fabric.reset(leaf(2, 1), CounterSet::NONE, CounterSet::ALL)
    });
    assert!(caveats.len() == 1 && caveats[0].text.starts_with("Its stalls are not known"), "{caveats:?}");
    let unknown = found[0].steps.iter().filter(|step| step.utilisation.is_none()).count();
    assert_eq!(
        (unknown, [found[0].utilisation, found[0].peak_utilisation].map(percent), found[0].stalled),
        (1, [Some(25); 2], None)
    );
}

#[test]
fn it_takes_one_place_at_a_switch_and_half_of_each_other_limit() {
    let fabric = Fabric::new(TREE.topology(), host(2), Time::Virtual, 1);
    let settings = Settings { pma_in_flight: 6, mads_per_second: 1_000, ..Settings::default() };
    let mut rig = Rig::through(Box::new(fabric.attach(host(HEAD))), &settings, fabric, policy());
    rig.run(seconds(5));
    rig.fabric.take_statistics();
    close_up(&rig, "*", &[], |_| ());
    let seen = rig.fabric.take_statistics();
    assert_eq!((seen.most_pma_queries, seen.most_at_one_node, seen.sets), (3, 1, 0));

    let (_, mut order) = plan(&rig.monitor, &for_ten_seconds("*")).ok().unwrap();
    order.pace.step /= 2;
    let refusal = rig.with_poller(async |poller| poller.close_up(&order).await).err();
    assert_eq!(refusal, Some(CloseUpRefusal::OverTheCap { needed: 960, allowed: 500 }));
}
