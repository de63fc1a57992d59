//! Good inputs for each decoder, from a simulated fabric of one switch and two hosts.

use std::sync::LazyLock;
use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::mad::notice::Notice;
use ibscope_common::mad::perf::PortCounters;
use ibscope_common::mad::sa::{LinkRecord, NodeRecord, PortInfoRecord, Query};
use ibscope_common::mad::smp::PortInfo;
use ibscope_common::mad::{Address, Client, Key, Limits, Mad, Received, Route, Transport, method};
use ibscope_common::physical::{Medium, PhysicalQuery, PortQuery};
use ibscope_common::pma::{Purpose, Snapshot};
use ibscope_common::registers::RegisterReader;
use ibscope_common::sysfs::{PcieLink, PcieRate};
use ibscope_common::topology::PortState;
use ibscope_common::wire::{
    Access, AgentMessage, Batch, BatchId, BootId, ClockOffset, FromAgent, HostPort, Message, PortReading,
};
use ibscope_common::{Lid, codec, settings, wire};
use ibscope_core::counters::Sample;
use ibscope_core::format::{Format, Record, State, encode_event};
use ibscope_core::model::{DiscoveryResult, Event, EventKind, MonotonicTime, Now, Report};
use ibscope_core::monitor::{Action, Input, Monitor, Policy};
use ibscope_sim::{Fabric, FatTree, Time};
use ibscope_store::backup::Entry;
use ibscope_store::table;
use jiff::Timestamp;
use zerocopy::{FromZeros, IntoBytes};

use crate::app::settings::{SAMPLE, Settings};

pub const NOW: Now =
    Now { uptime: Duration::from_secs(2_000), monotonic: MonotonicTime(2_000_000_000), wall: Timestamp::UNIX_EPOCH };

fn fabric() -> Fabric {
    Fabric::new(FatTree { spines: 0, leaves: 1, hosts_per_leaf: 2 }.topology(), FatTree::host(1), Time::Virtual, 1)
}

pub fn policy() -> Policy {
    let Settings { interval, discover_every, sweep, physical_interval, .. } = Settings::default();
    Policy {
        interval,
        discover_every,
        swept_kinds: sweep,
        clears: true,
        physical_interval: Some(physical_interval),
        ..Policy::default()
    }
}

/// What is stored after a discovery and a sweep.
pub fn records() -> &'static [Record] {
    static RECORDS: LazyLock<Vec<Record>> = LazyLock::new(|| {
        let poller = Settings::default().poller(Box::new(fabric().attach(FatTree::host(1))), Duration::from_secs(10));
        let mut monitor = Monitor::new(policy(), BootId(1));
        while monitor.counters().sweeps().count == 0 {
            for action in monitor.act(NOW) {
                let reports = if let Action::Poll(job) = action { poller.complete(job) } else { Vec::new() };
                for report in reports {
                    monitor.handle(Input::Fabric(Box::new(report)), NOW);
                }
            }
        }
        monitor.begin_commit(true, NOW).records.into_iter().filter(|record| record.value.is_some()).collect()
    });
    &RECORDS
}

pub fn monitor() -> Monitor {
    let state = State::decode(records().to_vec()).expect("it reads what it wrote");
    let mut monitor = Monitor::resume(policy(), BootId(1), state);
    monitor.handle(Input::Fabric(Box::new(Report::Discovered(Ok(DiscoveryResult::default())))), NOW);
    monitor
}

pub fn mads() -> Vec<Vec<u8>> {
    let (fabric, head) = (fabric(), FatTree::host(1));
    let to = Address::new(Route::Lid(fabric.port(head).map(|port| port.lid).unwrap_or_default()), 0);
    let ask = |request: Mad| {
        let mut port = fabric.attach(head);
        match port.send(&to, &request, Duration::from_secs(1)).and_then(|()| port.receive(Duration::from_secs(1))) {
            Ok(Some(Received::Table(mad, records))) => [&mad.as_bytes()[..Mad::SA_HEADER_SIZE], &records].concat(),
            Ok(Some(Received::Mad(mad))) => mad.as_bytes().to_vec(),
            _ => Vec::new(),
        }
    };
    let tables = [
        ask(Mad::table_request(&to, &Query::<NodeRecord>::all())),
        ask(Mad::table_request(&to, &Query::<LinkRecord>::all())),
        ask(Mad::table_request(&to, &PortInfoRecord::all())),
    ];
    let [nodes, links, ports] = tables.each_ref().map(|table| &table[Mad::SA_HEADER_SIZE..]);
    let mut all = vec![[&[2, (nodes.len() / 112) as u8, (links.len() / 8) as u8], nodes, links, ports].concat()];
    for body in [
        &tables[0],
        &ask(Mad::request(method::GET, &to, 0, &PortInfo::new_zeroed())),
        &ask(Mad::request(method::GET, &to, 0, &PortCounters::holding(1, &Default::default()))),
    ] {
        all.extend([(0, 56), (1, 64)].map(|(kind, header)| [&[kind][..], &vec![0; header], body].concat()));
    }
    all
}

pub fn notices() -> Vec<Vec<u8>> {
    let numbers = [64, 65, 66, 67, 128, 129, 130, 131, 144, 145, 256, 257, 258, 259];
    numbers.map(|number| Notice::new(number, Lid(1), &[0, 1, 0, 2, 1, 1]).as_bytes().to_vec()).into()
}

fn physical_query() -> PhysicalQuery {
    let ports = vec![PortQuery { number: 1, lanes: 4, has_changed: true }];
    PhysicalQuery { is_switch: false, with_device: true, ports }
}

#[cfg(test)]
pub fn read_physical() -> ibscope_common::wire::ToAgent {
    ibscope_common::wire::ToAgent::ReadPhysical { port: FatTree::host(2), query: physical_query() }
}

/// An agent's answer to that.
pub fn physical() -> FromAgent {
    let (fabric, port) = (fabric(), FatTree::host(2));
    fabric.fit_cables(|_| Medium::Transceiver);
    fabric.pass(Duration::from_secs(60));
    let client = Client::new(Box::new(fabric.attach(port)), Limits::default());
    let to = client.at_lid(fabric.port(port).map_or(Lid(0), |own| own.lid));
    let reading = client.run(RegisterReader::default().read(&client, port.guid, &to, Key::NONE, &physical_query()));
    FromAgent::Physical { port, reading: Box::new(reading) }
}

pub fn dumps() -> Vec<Vec<u8>> {
    vec![include_bytes!("small.db_csv").into()]
}

pub fn streams() -> Vec<Vec<u8>> {
    let (fabric, port, boot) = (fabric(), FatTree::host(2), BootId(7));
    let offset = ClockOffset { micros: 1_900_000_000, measured: Duration::from_secs(50) };
    let mut messages =
        vec![FromAgent::V1(AgentMessage::Hello { software: "1".to_owned(), host_name: "node".to_owned(), boot })];
    for sequence in [70, 80, 90] {
        for counter in [Counter::SymbolErrors, Counter::XmitData] {
            fabric.count(port, counter, 20_000);
        }
        let time = Duration::from_secs(sequence);
        let snapshot =
            Snapshot { started: time, finished: time, purpose: Purpose::Sample, reading: fabric.reading(port) };
        let host_port = HostPort {
            id: port,
            device: "mlx5_0".to_owned(),
            state: Some(PortState::Active),
            lid: Some(Lid(3)),
            rate: fabric.port(port).and_then(|port| port.rate),
            firmware: Some("20.1".to_owned()),
            model: None,
            board: None,
            pcie: None,
            addresses: vec![[192, 0, 2, 1].into()],
            retransmissions: vec![("out_of_sequence".to_owned(), 1)],
        };
        let batch = Batch {
            id: BatchId { run: 1, sequence },
            boot,
            offset: Some(offset),
            dropped: 0,
            inventory: (sequence == 70).then(|| vec![host_port]),
            readings: vec![PortReading { port, access: Access::Umad, snapshot }],
        };
        messages.push(FromAgent::V1(AgentMessage::Batch { sent: time, offset, batch }));
    }
    let rate = PcieRate { gigatransfers_per_second: 8.0, lanes: 4 };
    let link = PcieLink { address: "0000:17:00.0".to_owned(), trained: rate, possible: rate };
    messages.push(FromAgent::PciePaths([(port.guid, vec![link])].into()));
    messages.push(physical());
    messages.push(FromAgent::V1(AgentMessage::Goodbye));
    let tagged = |message: &FromAgent| wire::frame(&message.to_envelope());
    let of_v1 = messages.iter().filter(|message| matches!(message, FromAgent::V1(_)));
    vec![of_v1.flat_map(wire::frame).collect(), messages.iter().flat_map(tagged).collect()]
}

pub fn chunks() -> Vec<Vec<u8>> {
    let sample = |number: u64| Sample {
        end: 10_000 * number as i64,
        milliseconds: 9_990 + number % 20,
        increments: [(Counter::XmitData, number.pow(7)), (Counter::SymbolErrors, number % 3)].into_iter().collect(),
        ..Sample::empty(FatTree::host(1 + number as u16 % 2))
    };
    [0, 1, 40].map(|rows| table::pack(&(0..rows).map(sample).collect::<Vec<_>>())).into()
}

/// Where remote write stands, as version 1 stores it: one port, with 9 words sent.
pub const PROGRESS_1: &[u8] = &[3, 1, 2, 1, 14, 1, 0xa0, 3, 12, 1, 1, 9];

pub fn stored() -> Vec<Vec<u8>> {
    let record = |Record { format, key, value }: &Record| {
        let kind = if *format == Format::V1 { 0 } else { 7 };
        [&[kind, key.len() as u8], &key[..], value.as_deref().unwrap_or_default()].concat()
    };
    let event =
        Event::new(EventKind::LinkDown, NOW.wall, vec![monitor().names().end(FatTree::host(1))], "down".to_owned());
    let framed =
        |body: &[u8]| [&(body.len() as u32).to_be_bytes(), &crc32fast::hash(body).to_be_bytes(), body].concat();
    let others = [
        [&[1], &encode_event(&event).1[..]].concat(),
        [&[6], &encode_event(&Event { kind: EventKind::from_name("later"), ..event }).1[..]].concat(),
        [&[2], &codec::encode(&Entry::End)[..]].concat(),
        [&b"\x03ibscope backup\n\0\0\0\x01"[..], &framed(&codec::encode(&Entry::End))].concat(),
        [&b"\x04ibscope spool\n\0\x01"[..], &framed(b"")].concat(),
        [&[5], PROGRESS_1].concat(),
    ];
    records().iter().map(record).chain(others).collect()
}

pub fn topologies() -> Vec<Vec<u8>> {
    let plain = "vendid=0x2c9\ndevid=0xd2f0\nsysimgguid=0x10\nswitchguid=0x10(10)\n\
        Switch\t8 \"S-0000000000000010\"\t# \"leaf\" enhanced port 0 lid 1 lmc 0\n\
        [1]\t\"H-0000000000000020\"[1](21)\t# \"node HCA-1\" lid 2 4xHDR\n\n\
        caguid=0x20\nCa\t1 \"H-0000000000000020\"\t# \"node HCA-1\"\n\
        [1](21)\t\"S-0000000000000010\"[1]\t# lid 2 lmc 0 \"leaf\" lid 1 4xHDR\n";
    let sheet = "Rack 7\nSwitch;Port;Host;Port;Rate\nleaf01;1;node001;HCA-1/1;4xHDR\n\"leaf01\";P2;0x20;1;HDR100\n";
    vec![plain.into(), sheet.into(), "CA 2 1 0x21 4x HDR - SW 1 1 0x10 ( 'node HCA-1' - 'leaf' )\n".into()]
}

pub fn selectors() -> Vec<Vec<u8>> {
    let guid = FatTree::host(1).to_string();
    ["leaf01/2", "node[001-002]", "node00?,lea*", "lid:1", &guid, "2h", "02:47", "2026-01-02T03:04:05Z"]
        .map(Vec::from)
        .into()
}

pub fn files() -> Vec<Vec<u8>> {
    let notifier = "[[notify]]\ncommand = ['true']\nproblems = ['link_down']\nselect = ['leaf*']\n\
        [[remote_write]]\nurl = 'http://localhost/'\nfabric = 'a'\nlabels = {b = 'c'}\nheaders = {d = 'e'}\n";
    let texts = [
        (0, "# racks\n0x1 \"leaf #1\"\n0x2 spine\n".to_owned()),
        (1, "SymbolErrorCounter=10\nPortXmitDiscards=0x20 # why\n".to_owned()),
        (2, "0x1 0xa\n\n0x2 0xb\n".to_owned()),
        (6, format!("192.0.2.1 dev ib0 lladdr {}01 STALE\n", "00:".repeat(19))),
        (7, "a token\n".to_owned()),
        (2, "m_key 0xa\n".to_owned()),
        (3, settings::uncomment(SAMPLE) + "xmit_discards = '10 in 1m'\n" + notifier),
        (4, settings::uncomment(ibscope_agent::settings::SAMPLE) + "aggregator = ['a', '[::1]:9']\n"),
    ];
    texts
        .into_iter()
        .map(|(kind, text)| [&[kind], text.as_bytes()].concat())
        .chain([[&[5], &certificate()[..]].concat()])
        .collect()
}

/// That of an image, which has the most in it.
fn certificate() -> Vec<u8> {
    use quinn::rustls::pki_types::CertificateDer;
    use quinn::rustls::pki_types::pem::PemObject;
    let make = || -> anyhow::Result<Vec<u8>> {
        let folder = tempfile::tempdir()?;
        ibscope_certs::init(folder.path(), "head")?;
        let image =
            ibscope_certs::Authority::open(folder.path())?.issue("image", ibscope_certs::Role::Image("n[1-9]"))?;
        Ok(CertificateDer::from_pem_file(image.join("node.crt"))?.to_vec())
    };
    make().expect("there is a folder for temporary files")
}
