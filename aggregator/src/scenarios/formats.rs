use std::fmt::Write;

use ibscope_common::codec;
use ibscope_common::counter::Counter;
use ibscope_common::envelope::Envelope;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::physical::{FecMode, Medium};
use ibscope_common::topology::PortState;
use ibscope_common::wire::{Access, BootId, FromAgent, Message, ToAgent};
use ibscope_core::alerts::Silence;
use ibscope_core::format::{Format, Record, RecordWriter, State, decode, decode_event, encode_event};
use ibscope_core::model::{Event, ProblemKind, word};
use ibscope_core::monitor::{Monitor, Request};
use ibscope_core::physical::PhysicalSample;
use ibscope_sim::{Fabric, FatTree, SimModule, Time};

use super::rig::{READING_OFTEN, Rig, host, leaf, policy_of, seconds};
use crate::testing::specimens;

/// One line for each record and event, as hex. Set IBSCOPE_PRINT_RECORDS to see what is stored now.
const VERSION_1: &str = include_str!("records-1.txt");
/// The same of the tagged records, the gauge and the messages of the physical layer.
const PHYSICAL: &str = include_str!("records-physical.txt");

const NOTIFIER: &str = "[[notify]]\ncommand = ['true']";

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| write!(text, "{byte:02x}").map(|()| text).unwrap())
}

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn small_history() -> Rig {
    let mut rig = Rig::new(FatTree { spines: 0, leaves: 1, hosts_per_leaf: 3 }.topology(), policy_of(NOTIFIER));
    rig.run(seconds(1));
    rig.start_agent("node2", host(2), 7, Access::Umad);
    rig.run(seconds(1));
    let (until, kinds) = (rig.now().wall.checked_add(seconds(60)).unwrap(), vec!["bit_errors".to_owned()]);
    let silence =
        Silence { select: vec!["node2".to_owned()], kinds, reason: "known".to_owned(), until, ..Silence::default() };
    rig.request(Request::AddSilence(silence));
    rig.fabric.count(host(2), Counter::RcvErrors, 300);
    rig.fabric.set_link(leaf(1, 3), PortState::Down);
    rig.request(Request::ResetCounters { user: "root".to_owned(), ports: vec![leaf(1, 1)] });
    rig.run(seconds(15));
    rig.change_port(leaf(1, 9), PortChange::Disable);
    rig.run(seconds(1));
    rig.save();
    rig
}

#[test]
fn what_version_1_stored_is_read_and_is_stored_again_as_the_same_bytes() {
    if std::env::var_os("IBSCOPE_PRINT_RECORDS").is_some() {
        let rig = small_history();
        rig.records.iter().for_each(|((_, key), value)| println!("record {} {}", hex(key), hex(value)));
        rig.events.iter().for_each(|event| println!("event {}", hex(&encode_event(event).1)));
    }
    let lines = |kind: &'static str| VERSION_1.lines().filter_map(move |line| line.strip_prefix(kind));
    let stored = lines("record ").filter_map(|line| line.split_once(' '));
    let stored: Vec<Record> =
        stored.map(|(key, value)| Record { format: Format::V1, key: bytes(key), value: Some(bytes(value)) }).collect();
    let state = State::decode(stored.clone()).unwrap();
    let written = state.progress.unwrap().now;
    assert_eq!((state.disabled.len(), state.resets.len()), (1, 1));
    let mut monitor = Monitor::resume(policy_of(NOTIFIER), BootId(1), state);
    assert_eq!(monitor.ledger().port_totals(host(2)).unwrap().totals().get(Counter::RcvErrors), Some(300));
    assert_eq!(monitor.subnet().link_at(host(3)).map(|link| link.up), Some(false));
    assert_eq!(monitor.names().end(host(2)).name, "node2 mlx5_0");
    let problems: Vec<_> =
        monitor.problems().ranked().iter().map(|problem| (word(problem.kind), problem.silenced.is_some())).collect();
    assert_eq!(problems, [("link_down".to_owned(), false), ("bit_errors".to_owned(), true)]);
    assert_eq!((monitor.event_log().outbox().status()[0].waiting, monitor.diagnosis().evidence().all().len()), (1, 1));

    let mut again = monitor.begin_commit(true, written).records;
    again.retain(|record| record.value.is_some());
    again.sort_by(|one, other| one.key.cmp(&other.key));
    assert_eq!(again, stored);
    let events: Vec<Event> =
        lines("event ").map(|line| decode_event(Format::V1, &bytes(line)).unwrap().unwrap()).collect();
    assert!(events.iter().any(|event| event.summary == "The link between leaf01/3 and node003 HCA-1/1 went down"));
    assert_eq!(
        events.iter().map(|event| hex(&encode_event(event).1)).collect::<Vec<_>>(),
        lines("event ").collect::<Vec<_>>()
    );
}

#[test]
fn a_record_of_a_later_version_is_kept_and_stops_nothing() {
    let mut rig = Rig::started();
    let later = [
        Record { format: Format::V1, key: vec![200, 7], value: Some(vec![1, 2, 3]) },
        Record::tagged(&leaf(1, 0), &Envelope::new("rack", &"A7")),
    ];
    rig.apply(later.to_vec());
    let mut rig = rig.restarted();
    let whole = rig.monitor.begin_commit(true, rig.now());
    assert!(later.iter().all(|record| whole.records.contains(record)));
}

#[test]
fn a_problem_of_a_kind_that_version_1_lacks_is_tagged_and_so_are_its_event_and_notification() {
    let mut rig = Rig::listening_with(NOTIFIER);
    rig.fabric.set_link(host(5), PortState::Down);
    rig.run(seconds(1));
    let mut open = rig.monitor.problems().all().values().next().unwrap().clone();
    open.problem.kind = ProblemKind::from_name("door_open");
    open.problem.id = "door_open:A7".to_owned();
    let mut records = RecordWriter::new(false);
    records.problem(&open.problem.id, Some(&open));
    rig.apply(records.finish());

    let mut rig = rig.restarted();
    let tagged = |rig: &Rig| -> Vec<String> {
        let values = rig.records.iter().filter(|((format, _), _)| *format == Format::Tagged);
        let tags = values.map(|(_, value)| decode::<Envelope>(value).unwrap().tag().to_owned());
        tags.filter(|tag| tag != "observed").collect()
    };
    assert_eq!(
        (tagged(&rig), &rig.monitor.problems().get("door_open:A7").unwrap().problem),
        (vec!["problem".to_owned()], &open.problem)
    );
    rig.run(seconds(100));
    assert_eq!(tagged(&rig), ["notification"], "no rule finds it, so it is resolved");
    let resolved = rig.events.last().unwrap().clone();
    let (format, bytes) = encode_event(&resolved);
    assert_eq!((format, decode_event(format, &bytes).unwrap()), (Format::Tagged, Some(resolved.clone())));
    let rig = rig.restarted();
    let outbox = rig.monitor.event_log().outbox();
    assert_eq!(outbox.entries().last().and_then(|(name, number)| outbox.entry(&name, number)), Some(&resolved));
}

#[test]
fn what_is_stored_and_sent_of_the_physical_layer_has_these_bytes() {
    const TAGS: [&str; 4] = ["modules", "device", "faulty_part", "taken_out"];
    let is_physical = |value: &[u8]| TAGS.contains(&decode::<Envelope>(value).unwrap().tag());
    if std::env::var_os("IBSCOPE_PRINT_RECORDS").is_some() {
        print_physical_specimens(is_physical);
    }
    let lines = |kind: &'static str| PHYSICAL.lines().filter_map(move |line| line.strip_prefix(kind));
    let stored = lines("record ").filter_map(|line| line.split_once(' '));
    let stored: Vec<Record> = stored
        .map(|(key, value)| Record { format: Format::Tagged, key: bytes(key), value: Some(bytes(value)) })
        .collect();
    let mut rig = Rig::started();
    rig.apply(stored.clone());
    let mut rig = rig.restarted();
    let physical = rig.monitor.physical();
    assert_eq!(physical.module(leaf(1, 3)).unwrap().serial.text().unwrap(), "SPARE1");
    assert!(physical.port(leaf(1, 3)).unwrap().baseline.raw_ber().is_some_and(|ber| (1e-10..1e-7).contains(&ber)));
    let firmware = physical.device(FatTree::leaf(1)).unwrap().identity.as_ref().unwrap().0.firmware;
    assert_eq!(firmware.unwrap().to_string(), "27.2012.1068");
    assert_eq!(physical.parts().taken_out_of(leaf(1, 3), rig.now().wall).unwrap().kind, "weak_transmitter");
    let again = rig.monitor.begin_commit(true, rig.now()).records;
    assert!(stored.len() >= TAGS.len() && stored.iter().all(|record| again.contains(record)));

    let [gauge, order, answer] =
        ["gauge ", "order ", "answer "].map(|kind| decode::<Envelope>(&bytes(lines(kind).next().unwrap())).unwrap());
    let sample = PhysicalSample::from_envelope(&gauge).unwrap();
    assert_eq!(
        (sample.temperature.unwrap().get(), sample.sent[3].unwrap().get(), sample.envelope()),
        (58.0, 1.0, gauge)
    );
    let read = ToAgent::from_fields(order.tag(), &mut order.fields()).unwrap().unwrap();
    assert_eq!((&read, read.to_envelope()), (&specimens::read_physical(), order));
    let read = FromAgent::from_fields(answer.tag(), &mut answer.fields()).unwrap().unwrap();
    let FromAgent::Physical { reading, .. } = &read else { panic!("{read:?}") };
    assert_eq!(
        (reading.ports[0].1.fec, reading.ports[0].1.histogram.unwrap().correctable, read.to_envelope()),
        (Some(FecMode(7)), 15, answer)
    );
}

fn print_physical_specimens(is_physical: impl Fn(&[u8]) -> bool) {
    let fabric = Fabric::new(FatTree { spines: 0, leaves: 1, hosts_per_leaf: 3 }.topology(), host(2), Time::Virtual, 1);
    fabric.fit_cables(|_| Medium::Transceiver);
    let mut rig = Rig::on(fabric.clone(), policy_of(READING_OFTEN));
    rig.run(seconds(130));
    fabric.change_end(leaf(1, 3), |end| end.fitted().sent_dbm[0] -= 4.0);
    rig.run(seconds(70));
    fabric.change_end(leaf(1, 3), |end| end.module = Some(SimModule::new(Medium::Transceiver, "SPARE1")));
    rig.run(seconds(200));
    let tagged = rig.records.iter().filter(|((format, _), value)| *format == Format::Tagged && is_physical(value));
    tagged.for_each(|((_, key), value)| println!("record {} {}", hex(key), hex(value)));
    let gauge = rig.gauges.iter().rfind(|gauge| gauge.port == leaf(1, 3)).unwrap().reading.clone();
    let messages = [
        ("gauge", gauge),
        ("order", specimens::read_physical().to_envelope()),
        ("answer", specimens::physical().to_envelope()),
    ];
    messages.iter().for_each(|(kind, envelope)| println!("{kind} {}", hex(&codec::encode(envelope))));
}
