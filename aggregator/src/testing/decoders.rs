//! Every decoder of outside bytes, in one shape for the property tests and for the fuzzer.
//!
//! Each takes any bytes, says whether it accepted them, and asserts what must hold of what it
//! accepts. Where one stands for several formats, the first byte picks among them.

use std::collections::HashSet;
use std::path::Path;

use futures_util::FutureExt;
use ibscope_agent::outbox::{SharedOutbox, Spool};
use ibscope_certs::Identity;
use ibscope_common::counter::CounterSet;
use ibscope_common::mad::forwarding::{MulticastRecord, PathRecord, SwitchInfo};
use ibscope_common::mad::notice::Notice;
use ibscope_common::mad::perf::{Capabilities, Fec, PortCounters, PortCountersExtended, PortExtendedSpeedsCounters};
use ibscope_common::mad::smp::{NodeDescription, PortInfo, PortInfoExtended};
use ibscope_common::mad::{Keys, Received, Traps, sa};
use ibscope_common::text::{Mistake, printable};
use ibscope_common::topology::Topology;
use ibscope_common::wire::{AgentMessage, AggregatorMessage, BootId, Framing, FromAgent, Protocol, ToAgent};
use ibscope_common::{Guid, codec, mad, settings, wire};
use ibscope_core::diagnose::Thresholds;
use ibscope_core::format::{Format, Record, State, decode, decode_event};
use ibscope_core::model::{DiscoveryResult, Report, time};
use ibscope_core::monitor::{Connection, Delivery, Greeting, Input, Monitor, Policy};
use ibscope_core::topology::cabling::Cabling;
use ibscope_core::topology::{Dump, NameMap, cabling};
use ibscope_fabric::poll::Records;
use ibscope_store::{backup, table};
use zerocopy::FromBytes;

use super::specimens;
use super::specimens::NOW;
use crate::api;
use crate::app::dump;
use crate::app::settings::Settings;
use crate::daemon::neighbours;
use crate::export::remote_write;
use crate::net::secret;

pub struct Decoder {
    pub name: &'static str,
    pub accepts: fn(&[u8]) -> bool,
    /// Inputs that it accepts, to be changed into others.
    pub specimens: fn() -> Vec<Vec<u8>>,
}

pub const ALL: [Decoder; 9] = [
    Decoder { name: "mad", accepts: mad, specimens: specimens::mads },
    Decoder { name: "notice", accepts: notice, specimens: specimens::notices },
    Decoder { name: "wire", accepts: frames, specimens: specimens::streams },
    Decoder { name: "chunk", accepts: chunk, specimens: specimens::chunks },
    Decoder { name: "stored", accepts: stored, specimens: specimens::stored },
    Decoder { name: "topology", accepts: topology, specimens: specimens::topologies },
    Decoder { name: "dump", accepts: dump, specimens: specimens::dumps },
    Decoder { name: "selector", accepts: selector, specimens: specimens::selectors },
    Decoder { name: "file", accepts: file, specimens: specimens::files },
];

fn mad(input: &[u8]) -> bool {
    let Some((kind, bytes)) = input.split_first() else { return false };
    if kind % 3 == 2 {
        return tables(bytes).is_some();
    }
    match mad::unframe(bytes, [56, 64][usize::from(kind % 3)]) {
        Some(Received::Table(mad, records)) => {
            let stride = 8 * usize::from(mad.sa_header().stride.get());
            let found = sa::records::<sa::NodeRecord>(&records, stride);
            found.inspect(|found| assert!(size_of_val(&found[..]) <= records.len())).is_ok()
        }
        Some(Received::Mad(mad) | Received::Unanswered(mad) | Received::Report(_, mad)) => {
            let (port, capabilities) = (mad.get::<PortInfo>(), Capabilities::from(&mad.get()));
            let _ = (port.state(), port.rate(&port), port.ability(&port).best(), mad.get::<PortInfoExtended>().fec());
            let _ = [Fec::FireCode, Fec::ReedSolomon].map(|fec| mad.get::<PortExtendedSpeedsCounters>().blocks(fec));
            let (path, switch) = (mad.get::<PathRecord>(), mad.get::<SwitchInfo>());
            let _ = (path.mtu_bytes(), path.gigabits_per_second(), mad.get::<sa::SaInfo>().capability_names());
            assert!(
                switch.multicast_entries() < 0x4000
                    && mad.get::<MulticastRecord>().entries().all(|(lid, _)| !lid.is_unicast())
            );
            assert!(mad.hops().len() <= 63 && !mad.get::<NodeDescription>().bytes().contains(&0));
            let narrow = mad.get::<PortCounters>().values(capabilities.narrow());
            assert!(narrow.iter().all(|(counter, value)| Some(value) <= counter.narrow_max()));
            assert_eq!(PortCounters::holding(1, &narrow).values(capabilities.narrow()), narrow);
            let wide = mad.get::<PortCountersExtended>().values(CounterSet::ALL);
            assert_eq!(PortCountersExtended::holding(1, &wide).values(CounterSet::ALL), wide);
            true
        }
        None => false,
    }
}

/// How many nodes and links there are, then those, and then the ports.
fn tables(bytes: &[u8]) -> Option<()> {
    let ([nodes, links], rest) = bytes.split_first_chunk()?;
    let (nodes, rest) = rest.split_at_checked(112 * usize::from(*nodes))?;
    let (links, ports) = rest.split_at_checked(8 * usize::from(*links))?;
    let (nodes, links) = (sa::records(nodes, 112).ok()?, sa::records(links, 8).ok()?);
    let mut records = Records { nodes, links, ports: sa::records(ports, 72).ok()? };
    records.drop_unsteady(&records.nodes.clone());
    let (discovery, mut ends) = (records.discovery(), HashSet::new());
    for &end in discovery.links.iter().flatten() {
        assert!(ends.insert(end) && discovery.topology.port(end).is_some(), "a port has one cable, and is known");
    }
    let origin = records.check_whole(Guid(records.nodes.first()?.info.port_guid.get())).ok()?;
    let discovery = DiscoveryResult { origin: Some(origin), ..discovery };
    digest(specimens::monitor(), [Input::Fabric(Box::new(Report::Discovered(Ok(discovery))))]);
    Some(())
}

/// Whatever comes in, the monitor goes on, and what it tells people is plain text.
fn digest(mut monitor: Monitor, inputs: impl IntoIterator<Item = Input>) {
    for input in inputs {
        monitor.handle(input, NOW);
    }
    monitor.act(NOW);
    let problems = monitor.examine_once(NOW);
    let events = monitor.event_log().unsaved().map(|event| &event.summary);
    for text in events.chain(problems.iter().map(|problem| &problem.summary)) {
        assert_eq!(*text, printable(text));
    }
}

fn notice(bytes: &[u8]) -> bool {
    let Some(trap) = Notice::read_from_prefix(bytes).ok().and_then(|(notice, _)| notice.trap()) else { return false };
    assert_eq!(trap.number.to_be_bytes(), bytes[4..6]);
    let traps = Traps { counted: vec![(trap, 1)], dropped: 0 };
    digest(specimens::monitor(), [Input::Fabric(Box::new(Report::Trapped(traps)))]);
    true
}

fn frames(stream: &[u8]) -> bool {
    if let Some(Ok(order)) = wire::read_message::<AggregatorMessage>(&mut &stream[..]).now_or_never() {
        assert_eq!(
            codec::decode::<AggregatorMessage, { wire::DECODE_LIMIT }>(&codec::encode(&order)).ok(),
            Some(order)
        );
    }
    let _ = Framing::<FromAgent>::new(Protocol::V2).read_first(&mut &stream[..]).now_or_never();
    agent_stream(Protocol::V1, stream) | agent_stream(Protocol::V2, stream)
}

fn agent_stream(protocol: Protocol, mut stream: &[u8]) -> bool {
    let framing = Framing::<ToAgent>::new(protocol);
    let (connection, mut inputs) = (Connection(1), Vec::new());
    while !stream.is_empty() {
        inputs.push(match framing.read(&mut stream).now_or_never() {
            Some(Ok(FromAgent::V1(AgentMessage::Hello { software, host_name, boot }))) => {
                let name = "node".to_owned();
                Input::Connected(
                    connection,
                    Greeting { name, host_name, software, boot, certificate_expires: None, reads_registers: true },
                )
            }
            Some(Ok(FromAgent::V1(AgentMessage::Batch { sent, offset, batch }))) => {
                Input::Delivered(connection, Box::new(Delivery { batch, sent, offset, arrived: NOW.monotonic }))
            }
            Some(Ok(FromAgent::V1(AgentMessage::Goodbye))) => Input::Goodbye(connection),
            Some(Ok(FromAgent::PciePaths(paths))) => Input::PciePaths(connection, paths),
            Some(Ok(FromAgent::Physical { port, reading })) => Input::Physical(connection, port, reading),
            _ => return false,
        });
    }
    digest(specimens::monitor(), inputs);
    true
}

fn chunk(bytes: &[u8]) -> bool {
    // A few bytes may rightly stand for millions of equal rows, which would only slow the search.
    const ROWS_TRIED: usize = 2_000;
    let unpack = |bytes: &[u8]| {
        let mut samples = Vec::new();
        table::unpack(bytes, |_| true, |sample| samples.push(sample)).ok().map(|()| samples)
    };
    let is_short = codec::take::<usize, 16>(&mut &bytes[..]).is_ok_and(|rows| rows <= ROWS_TRIED);
    let Some(samples) = is_short.then(|| unpack(bytes)).flatten() else { return false };
    assert_eq!(unpack(&table::pack(&samples)), Some(samples));
    true
}

fn stored(input: &[u8]) -> bool {
    match input {
        [kind @ (0 | 7), length, rest @ ..] => {
            rest.split_at_checked(usize::from(*length)).is_some_and(|(key, value)| {
                let format = if *kind == 0 { Format::V1 } else { Format::Tagged };
                let records =
                    [specimens::records(), &[Record { format, key: key.to_vec(), value: Some(value.to_vec()) }]]
                        .concat();
                State::decode(records).map(|state| Monitor::resume(Policy::default(), BootId(1), state)).is_ok()
            })
        }
        [1, bytes @ ..] => decode_event(Format::V1, bytes).is_ok(),
        [2, bytes @ ..] => decode::<backup::Entry>(bytes).is_ok(),
        [3, bytes @ ..] => backup::read(bytes, Path::new("backup"), |_| Ok(())).is_ok(),
        [4, bytes @ ..] => {
            let file = tempfile::NamedTempFile::new().expect("there is a folder for temporary files");
            std::fs::write(&file, bytes).expect("there is room in it");
            SharedOutbox::open(Spool::new(file.path().to_owned()), BootId(1), 1 << 20).is_ok()
        }
        [5, bytes @ ..] => decode::<remote_write::Progress>(bytes).is_ok(),
        [6, bytes @ ..] => {
            let record = Record { format: Format::Tagged, key: Vec::new(), value: Some(bytes.to_vec()) };
            State::decode(vec![record]).is_ok() & decode_event(Format::Tagged, bytes).is_ok()
        }
        _ => false,
    }
}

/// A mistake is on a line that the file has.
fn is_read<T>(source: &str, parse: fn(&str) -> Result<T, Mistake>) -> Option<T> {
    let lines = 1..=1 + source.matches(['\n', '\r']).count();
    parse(source).inspect_err(|mistake| assert!(mistake.line.is_none_or(|line| lines.contains(&line)))).ok()
}

fn dump(bytes: &[u8]) -> bool {
    let Some(dump) = is_read(&String::from_utf8_lossy(bytes), Dump::parse) else { return false };
    let (monitor, now) = dump::judge(&dump, specimens::policy());
    assert!(monitor.subnet().links().len() <= dump.topology.links().count());
    let everything = monitor.select(&[]).expect("no selector selects all");
    let _ = api::cables::with_part(&monitor, &everything, None, now);
    true
}

fn topology(bytes: &[u8]) -> bool {
    let source = &String::from_utf8_lossy(bytes);
    let Some(cabling) = is_read(source, |source| Cabling::parse(source, &NameMap::default(), &Default::default()))
    else {
        return false;
    };
    let monitor = specimens::monitor();
    let _ =
        cabling::compare(&cabling, &Cabling::of(&monitor.subnet().topology_now(), |node| monitor.names().all_of(node)));
    let Ok(topology) = Topology::parse(source) else { return true };
    let again = Topology::parse(&topology.to_ibnetdiscover(None)).expect("what we write, we read");
    assert!(again.links().eq(topology.links()));
    for (id, peer) in topology.ports().filter_map(|(id, port)| Some((id, port.peer?))) {
        assert_eq!(topology.port(peer).and_then(|far| far.peer), Some(id), "a cable has two ends");
    }
    true
}

fn selector(bytes: &[u8]) -> bool {
    let (typed, monitor) = (String::from_utf8_lossy(bytes).into_owned(), specimens::monitor());
    let is_time = time::parse_local(&typed).is_ok() | time::parse_step(&typed).is_ok();
    let [Ok(once), twice] = [1, 2].map(|times| monitor.select(&vec![typed.clone(); times])) else { return is_time };
    assert!(twice.is_err() || twice.is_ok_and(|twice| twice == once));
    true
}

fn file(input: &[u8]) -> bool {
    let Some((kind, bytes)) = input.split_first() else { return false };
    let source = &String::from_utf8_lossy(bytes);
    match kind % 8 {
        0 => is_read(source, NameMap::parse).is_some(),
        1 => is_read(source, Thresholds::parse).is_some(),
        2 => is_read(source, Keys::parse).is_some(),
        3 => is_read(source, settings::parse::<Settings>).is_some(),
        4 => is_read(source, settings::parse::<ibscope_agent::settings::Settings>).is_some(),
        7 => is_read(source, secret::parse).is_some(),
        6 => !neighbours::parse(source).is_empty(),
        _ => Identity::of(&bytes.into()).is_some(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    const CASES: u32 = 2_000;

    /// Where, how many bytes to take out, and what to put in.
    fn change() -> impl Strategy<Value = (Index, Option<usize>, Vec<u8>)> {
        let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\0\x01\x7f\x80\xfb\xfd\xff\n\"[],-/0 9"[..])];
        (
            any::<Index>(),
            prop::option::weighted(0.3, prop_oneof![0..12usize, Just(usize::MAX)]),
            prop::collection::vec(byte, 0..9),
        )
    }

    #[test]
    fn each_decoder_takes_its_specimens_and_keeps_its_promises_on_changed_ones() {
        for Decoder { name, accepts, specimens } in ALL {
            let (specimens, outcomes) = (specimens(), std::cell::RefCell::new(HashSet::new()));
            for (number, specimen) in specimens.iter().enumerate() {
                assert!(accepts(specimen), "{name} refuses specimen {number}");
            }
            let config =
                Config { cases: CASES, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
            let inputs = (prop::sample::select(specimens), prop::collection::vec(change(), 1..5));
            let result = TestRunner::new(config).run(&inputs, |(mut bytes, changes)| {
                for (at, removed, added) in changes {
                    let at = at.index(bytes.len() + 1);
                    bytes.splice(at..at.saturating_add(removed.unwrap_or(added.len())).min(bytes.len()), added);
                }
                outcomes.borrow_mut().insert(accepts(&bytes));
                Ok(())
            });
            result.unwrap_or_else(|failure| panic!("{name}: {failure}"));
            assert_eq!(outcomes.into_inner().len(), 2, "{name} should take some changed inputs, and refuse others");
        }
    }
}
