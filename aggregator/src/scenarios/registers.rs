//! Reading the vendor registers: what is sent, to whom, and what is made of a device that does not play along.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use ibscope_common::mad::{Address, Key, LocalPortInfo, Mad, Membership, Received, Route, Transport, TransportError};
use ibscope_common::physical::{BerKind, Label, Medium, ReadFailure};
use ibscope_common::registers::Register;
use ibscope_common::topology::{PortState, Topology};
use ibscope_common::wire::Access;
use ibscope_common::{Lid, PortId};
use ibscope_core::model::{EventKind, ProblemKind};
use ibscope_core::physical::PhysicalPort;
use ibscope_sim::{Fabric, FatTree, SimPort, Time};
use zerocopy::IntoBytes;

use super::rig::{HEAD, READING_OFTEN, Rig, TREE, host, leaf, policy_of, seconds, spine};
use crate::app::settings::Settings;

/// The vendor MADs that the aggregator has sent.
#[derive(Default)]
struct Sent {
    all: Vec<(Lid, Vec<u8>)>,
    /// By transaction.
    in_flight: BTreeMap<u32, Lid>,
    overlapping: usize,
}

struct RecordingPort(SimPort, Rc<RefCell<Sent>>);

impl Transport for RecordingPort {
    fn send(&mut self, to: &Address, mad: &Mad, timeout: Duration) -> Result<(), TransportError> {
        if mad.as_bytes()[1] == 0x0A {
            let Route::Lid(lid) = to.route else { panic!("a vendor MAD went by {:?}", to.route) };
            let mut sent = self.1.borrow_mut();
            sent.overlapping += sent.in_flight.values().filter(|&&other| other == lid).count();
            sent.in_flight.insert(mad.transaction(), lid);
            sent.all.push((lid, mad.as_bytes().to_vec()));
        }
        self.0.send(to, mad, timeout)
    }

    fn receive(&mut self, wait: Duration) -> Result<Option<Received>, TransportError> {
        let received = self.0.receive(wait)?;
        if let Some(Received::Mad(mad) | Received::Unanswered(mad)) = &received {
            self.1.borrow_mut().in_flight.remove(&mad.transaction());
        }
        Ok(received)
    }

    fn listen(&mut self) -> Result<(), TransportError> {
        self.0.listen()
    }

    fn reopen(&mut self) -> Result<(), TransportError> {
        self.0.reopen()
    }

    fn membership(&self, pkey: u16) -> Option<Membership> {
        self.0.membership(pkey)
    }

    fn standing(&self) -> Option<LocalPortInfo> {
        self.0.standing()
    }

    fn now(&self) -> Duration {
        self.0.now()
    }
}

struct Recorded {
    rig: Rig,
    sent: Rc<RefCell<Sent>>,
}

impl Recorded {
    fn start(fabric: &Fabric, settings: &str) -> Self {
        let (sent, text) = (Rc::<RefCell<Sent>>::default(), format!("{READING_OFTEN}{settings}"));
        let settings: Settings = ibscope_common::settings::parse(&text).unwrap();
        let port = Box::new(RecordingPort(fabric.attach(host(HEAD)), sent.clone()));
        let mut rig = Rig::through(port, &settings, fabric.clone(), policy_of(&text));
        rig.traps = true;
        rig.run(seconds(70));
        Self { rig, sent }
    }

    /// How many have gone to the port's LID since the last call.
    fn take_count(&self, port: PortId) -> usize {
        let lid = self.rig.fabric.port(port).unwrap().lid;
        self.sent.borrow_mut().all.extract_if(.., |(to, _)| *to == lid).count()
    }

    fn port(&self, port: PortId) -> Option<&PhysicalPort> {
        self.rig.monitor.physical().fresh_port(port, self.rig.now().monotonic)
    }

    fn failure(&self, port: PortId) -> Option<ReadFailure> {
        self.rig.monitor.physical().device(port.guid).unwrap().failure
    }
}

fn optical(topology: Topology) -> Fabric {
    let fabric = Fabric::new(topology, host(2), Time::Virtual, 1);
    fabric.fit_cables(|[one, _]| if one.port == 4 { Medium::PassiveCopper } else { Medium::Transceiver });
    fabric
}

/// The bits of a request's first eight bytes that may be set, and the pages that may be asked for.
fn allowed_index(register: u32, index: &[u8]) -> Option<[u8; 8]> {
    Some(match register {
        0x5031 if [0, 1, 3, 6].contains(&index[7]) => [0, 0xFF, 0x40, 0, 0x20, 0, 0, 0x07],
        0x5008 if [0x16, 0x22, 0x23].contains(&index[3]) && index[1] != 0xFF => [0, 0xFF, 0x40, 0x3F, 0, 0, 0, 0],
        0x500A | 0x5002 => [0, 0xFF, 0, 0, 0, 0, 0, 0],
        0x503E => [0, 0xFF, 0x40, 0, 0, 0, 0, 0],
        0x5051 => [0, 0xFF, 0x40, 0x07, 0, 0, 0, 0],
        0x900A => [0, 0, 0, 0x3F, 0, 0, 0, 0],
        0x9003 => [0x0F, 0, 0, 0, 0, 0, 0, 0],
        0x9020 | 0x9021 | 0x9009 | 0x9001 | 0x9007 | 0x900D => [0; 8],
        _ => return None,
    })
}

#[test]
fn every_vendor_mad_is_a_get_of_a_listed_register_with_only_its_index_and_one_is_in_flight_to_a_device() {
    let fabric = optical(TREE.topology());
    fabric.change_device(FatTree::leaf(2), |device| device.busy_share = 0.2);
    fabric.change_device(FatTree::leaf(3), |device| device.unserved = vec![Register::PortNumber]);
    fabric.set_loss(0.005);
    let Recorded { mut rig, sent } = Recorded::start(&fabric, "");
    fabric.unplug(leaf(1, 3));
    fabric.set_link(leaf(2, 1), PortState::Down);
    fabric.change_end(leaf(2, 5), |end| end.loss_db[0] += 7.0);
    fabric.reboot(FatTree::spine(2));
    rig.run(seconds(100));

    let sent = sent.borrow();
    let mut asked = BTreeSet::new();
    for (_, mad) in &sent.all {
        let (attribute, register) = ([mad[16], mad[17]], u32::from_be_bytes(mad[20..24].try_into().unwrap()));
        assert_eq!(mad[..4], [1, 0x0A, 1, 0x01], "a Get");
        let (index, mask) = match attribute {
            [0, 0x17] if register == 0 => (&mad[36..44], [0; 8]),
            [0, 0x51] => (&mad[36..44], allowed_index(register, &mad[36..44]).expect("a listed register")),
            _ => panic!("attribute {attribute:02x?}"),
        };
        assert!(index.iter().zip(mask).all(|(byte, mask)| byte & !mask == 0), "{register:#x}: {index:02x?}");
        assert!(mad[24..36].iter().chain(&mad[44..]).all(|&byte| byte == 0), "{register:#x}: {mad:02x?}");
        asked.insert((register, [index[3] * u8::from(register == 0x5008), index[7]]));
    }
    assert_eq!((asked.len(), sent.overlapping), (Register::COUNT + 1, 0), "{asked:x?}");
}

#[test]
fn both_ends_are_read_as_they_are_and_sound_cables_open_nothing() {
    let fabric = optical(TREE.topology());
    let recorded = Recorded::start(&fabric, "");
    for (port, peer) in fabric.topology().links().flat_map(|[one, other]| [(one, other), (other, one)]) {
        let [own, other] = [port, peer].map(|end| fabric.change_end(end, |end| end.clone()).unwrap());
        let (known, module) = (recorded.port(port).unwrap(), own.module.unwrap());
        assert_eq!((known.module(), known.fec), (Some(&module.identity), Some(own.fec)));
        assert_eq!(known.levels.lanes.len(), if module.identity.medium == Medium::PassiveCopper { 0 } else { 4 });
        for (number, lane) in known.levels.lanes.iter().enumerate() {
            let arriving = other.module.as_ref().unwrap().sent_dbm[number] - own.loss_db[number];
            assert!((lane.received.unwrap().get() - arriving).abs() < 0.02, "{port}: {lane:?}");
            assert!((lane.sent.unwrap().get() - module.sent_dbm[number]).abs() < 0.02, "{port}: {lane:?}");
        }
        assert!((1e-10..1e-7).contains(&known.rates.unwrap().ber(BerKind::Raw)), "{port}: {:?}", known.rates);
    }
    assert_eq!((recorded.rig.opened(), recorded.rig.monitor.physical().set_aside()), (vec![], 0));
}

#[test]
fn twin_ports_get_their_own_lanes() {
    let mut topology = TREE.topology();
    topology.nodes.get_mut(&FatTree::leaf(2)).unwrap().device_id = 0xd2f2;
    let fabric = optical(topology);
    for (port, dbm) in [(1, -1.0), (2, 2.0)] {
        fabric.change_end(leaf(2, port), |end| end.fitted().sent_dbm = [dbm; 4]);
    }
    let recorded = Recorded::start(&fabric, "");
    let sent = |port| {
        let lanes = recorded.port(leaf(2, port)).unwrap().levels.lanes.iter();
        lanes.map(|lane| lane.sent.unwrap().get().round()).collect::<Vec<_>>()
    };
    assert_eq!([sent(1), sent(2)], [[-1.0; 4], [2.0; 4]]);
}

#[test]
fn old_firmware_that_gives_whole_dbm_is_not_read_as_microwatts() {
    let fabric = optical(TREE.topology());
    fabric.change_device(FatTree::leaf(1), |device| device.is_coarse = true);
    fabric.change_end(leaf(1, 3), |end| end.fitted().sent_dbm = [-1.2, 0.0, 1.4, 2.0]);
    let recorded = Recorded::start(&fabric, "");
    let levels = &recorded.port(leaf(1, 3)).unwrap().levels;
    let sent: Vec<f64> = levels.lanes.iter().map(|lane| lane.sent.unwrap().get()).collect();
    assert_eq!((sent, levels.is_coarse, recorded.rig.opened()), (vec![-1.0, 0.0, 1.0, 2.0], true, vec![]));
}

#[test]
fn one_setting_turns_it_all_off() {
    let recorded = Recorded::start(&optical(TREE.topology()), "physical_layer = false");
    assert_eq!((recorded.sent.borrow().all.len(), recorded.rig.monitor.physical().all_ports().count()), (0, 0));

    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_end(leaf(1, 3), |end| end.fitted().celsius = 78.0);
    rig.run(seconds(40));
    assert_eq!(rig.problems().len(), 1);
    let mut rig = rig.restarted_with(policy_of("physical_layer = false"));
    rig.fabric.take_vendor_statistics();
    rig.run(seconds(400));
    assert_eq!((rig.fabric.take_vendor_statistics().mads, rig.problems()), (0, vec![]));
}

#[test]
fn another_vendor_is_never_asked_and_a_device_that_does_not_serve_registers_is_asked_once() {
    let mut topology = TREE.topology();
    topology.nodes.get_mut(&FatTree::leaf(2)).unwrap().vendor_id = 0x1175;
    let fabric = optical(topology);
    fabric.change_device(FatTree::leaf(3), |device| device.serves_registers = false);
    let mut recorded = Recorded::start(&fabric, "");
    fabric.flap(leaf(3, 1), 1);
    recorded.rig.run(seconds(300));
    assert_eq!([leaf(2, 0), leaf(3, 0)].map(|switch| recorded.take_count(switch)), [0, 1]);
    assert!(recorded.port(leaf(2, 1)).is_none() && recorded.port(leaf(3, 1)).is_none());
    assert_eq!((recorded.failure(leaf(3, 0)), recorded.rig.opened()), (Some(ReadFailure::NotServed), vec![]));
}

#[test]
fn a_register_that_is_refused_or_ignored_is_unread_and_soon_left_alone() {
    let fabric = optical(TREE.topology());
    fabric.change_device(FatTree::leaf(1), |device| device.unserved = vec![Register::Module]);
    fabric.change_device(FatTree::leaf(2), |device| device.ignored = vec![Register::Errors]);
    let mut recorded = Recorded::start(&fabric, "");
    let [without_module, without_errors] = [leaf(1, 3), leaf(2, 3)].map(|port| recorded.port(port).unwrap());
    assert!(without_module.module().is_none() && without_module.levels.lanes.is_empty());
    assert!(without_module.rates.is_some() && without_errors.module().is_some() && without_errors.errors.is_none());
    let unserved = |number| &recorded.rig.monitor.physical().device(FatTree::leaf(number)).unwrap().unserved;
    assert_eq!([unserved(1), unserved(2)], [&["PDDR page 3"], &["PPCNT group 0x16"]]);

    recorded.sent.borrow_mut().all.clear();
    recorded.rig.run(seconds(100));
    let is_asked = |switch, register: Register| {
        let (lid, (at, page)) = (fabric.port(switch).unwrap().lid, register.page().unwrap());
        recorded
            .sent
            .borrow()
            .all
            .iter()
            .any(|(to, mad)| *to == lid && mad[22..24] == register.id().to_be_bytes() && mad[36 + at] == page)
    };
    assert!(!is_asked(leaf(1, 0), Register::Module) && !is_asked(leaf(2, 0), Register::Errors));
    assert!(is_asked(leaf(2, 0), Register::Module) && is_asked(leaf(1, 0), Register::Errors));
    assert_eq!(recorded.rig.opened(), []);
}

#[test]
fn a_busy_device_is_asked_less_and_less_and_is_named_as_unread() {
    let fabric = optical(TREE.topology());
    let mut recorded = Recorded::start(&fabric, "");
    fabric.change_device(FatTree::spine(1), |device| device.busy_share = 1.0);
    recorded.take_count(spine(1, 0));
    let counts = [(); 2].map(|()| {
        recorded.rig.run(seconds(300));
        recorded.take_count(spine(1, 0))
    });
    assert!(counts[0] <= 24 && counts[1] <= 4, "{counts:?}");
    assert!(recorded.port(spine(1, 1)).is_none());
    let (monitor, now) = (&recorded.rig.monitor, recorded.rig.now());
    let caveat = monitor.unread_modules(&monitor.select(&[]).unwrap(), now).unwrap();
    assert_eq!(caveat.text, "Light and FEC have not been read lately: spine01");
    assert_eq!((recorded.failure(spine(1, 0)), recorded.rig.opened()), (Some(ReadFailure::Busy), vec![]));

    fabric.change_device(FatTree::spine(1), |device| device.busy_share = 0.0);
    recorded.rig.run(seconds(600));
    assert!(recorded.port(spine(1, 1)).is_some());
}

#[test]
fn each_device_gets_its_own_key_and_one_that_has_none_in_the_file_is_not_asked() {
    let fabric = optical(TREE.topology());
    let mut guid2vskey = String::new();
    for (number, (&guid, node)) in (1..).zip(&fabric.topology().nodes) {
        fabric.change_device(guid, |device| device.key = Some(Key(number)));
        if guid != FatTree::leaf(3) {
            let port_guid = node.ports.values().next().unwrap().guid;
            guid2vskey += &format!("{:#018x} {number:#018x}\n\n", port_guid.0);
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, guid2vskey).unwrap();
    let recorded = Recorded::start(&fabric, &format!("vendor_key_file = {:?}", file.path()));
    assert!(recorded.port(leaf(2, 1)).is_some() && recorded.port(host(9)).is_some());
    assert_eq!((recorded.failure(leaf(3, 0)), recorded.take_count(leaf(3, 0))), (Some(ReadFailure::NoKey), 0));
    assert_eq!(fabric.take_vendor_statistics().key_violations, 0);
}

#[test]
fn without_the_keys_each_device_is_tried_seldom_and_nothing_is_made_of_its_silence() {
    let fabric = optical(TREE.topology());
    fabric.change_device(FatTree::leaf(2), |device| device.key = Some(Key(7)));
    let mut recorded = Recorded::start(&fabric, "");
    recorded.rig.run(seconds(900));
    assert!((1..=7).contains(&fabric.take_vendor_statistics().key_violations));
    assert_eq!((recorded.failure(leaf(2, 0)), recorded.rig.opened()), (Some(ReadFailure::Silent), vec![]));
}

#[test]
fn an_agent_reads_its_own_adapter_and_the_aggregator_reads_those_of_the_others() {
    let mut recorded = Recorded::start(&optical(TREE.topology()), "");
    recorded.rig.start_agent("new", host(5), 1, Access::Umad);
    recorded.rig.start_agent("without_umad", host(6), 1, Access::Sysfs);
    recorded.rig.start_released_agent("released", host(7));
    recorded.rig.start_agent("hung", host(9), 1, Access::Umad);
    recorded.rig.run(seconds(1));
    recorded.rig.kill_agent("hung");
    recorded.sent.borrow_mut().all.clear();
    recorded.rig.run(seconds(120));
    let hosts = [5, 6, 7, 9].map(host);
    assert_eq!(hosts.map(|port| recorded.take_count(port) > 0), [false, true, true, true]);
    assert!(hosts.iter().all(|&port| recorded.port(port).is_some_and(|known| known.rates.is_some())));
}

#[test]
fn values_that_make_no_sense_are_set_aside_and_counted() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_end(leaf(1, 3), |end| end.fitted().celsius = 127.9);
    rig.fabric.change_end(leaf(1, 4), |end| end.fitted().volts = 0.0);
    rig.fabric.change_end(leaf(2, 1), |end| end.fitted().identity.serial = Label::new([0xFF; 16]));
    rig.fabric.change_device(FatTree::leaf(3), |device| device.celsius[0] = 4_000.0);
    rig.run(seconds(60));
    let physical = rig.monitor.physical();
    assert_eq!(physical.port(leaf(1, 4)).unwrap().levels.millivolts, None);
    assert_eq!(physical.port(leaf(1, 3)).unwrap().levels.temperature, None);
    assert!(physical.set_aside() >= 8, "{}", physical.set_aside());
    // The simulated module really is as hot as it says, and so makes errors.
    assert!(rig.problems().iter().all(|(_, ends)| ends[0] == leaf(1, 3)), "{:?}", rig.problems());
    assert!(!rig.opened().contains(&ProblemKind::HotModule));
    assert_eq!(rig.happened(EventKind::CableReplaced), Vec::<Vec<PortId>>::new());
}
