use std::time::Duration;

use super::*;
use crate::counter::{Counter, Reading};
use crate::envelope::Envelope;
use crate::ids::{Lid, PortId};
use crate::pma::{Purpose, Snapshot};
use crate::rate::Rate;
use crate::sysfs::Pcie;
use crate::topology::PortState;
use crate::{Guid, Speed, Width, codec};

const PORT: PortId = PortId { guid: Guid(0x0002_c903_00f9_bfa0), port: 1 };

fn batch() -> AgentMessage {
    let offset = ClockOffset { micros: -3, measured: Duration::from_secs(4) };
    let host_port = HostPort {
        id: PORT,
        device: "mlx5_0".into(),
        state: Some(PortState::Active),
        lid: Some(Lid(9)),
        rate: Some(Rate::new(Width::X4, Speed::Ndr)),
        firmware: Some("1.2".into()),
        model: None,
        board: None,
        pcie: Some(Pcie {
            gigatransfers_per_second: 16.0,
            lanes: 8,
            max_gigatransfers_per_second: 32.0,
            max_lanes: 16,
        }),
        addresses: vec![[192, 0, 2, 1].into()],
        retransmissions: vec![("x".into(), 2)],
    };
    let reading = Reading {
        narrow: [(Counter::SymbolErrors, 300), (Counter::LinkDowned, 0)].into_iter().collect(),
        wide: [(Counter::XmitData, 1 << 40)].into_iter().collect(),
        lacks_extended: false,
    };
    let purpose = Purpose::BeforeClear(Counter::SymbolErrors.into());
    let snapshot = Snapshot { started: Duration::new(5, 6), finished: Duration::new(5, 7), purpose, reading };
    let batch = Batch {
        id: BatchId { run: 1, sequence: 2 },
        boot: BootId(3),
        offset: Some(offset),
        dropped: 0,
        inventory: Some(vec![host_port]),
        readings: vec![PortReading { port: PORT, access: Access::Umad, snapshot }],
    };
    AgentMessage::Batch { sent: Duration::from_secs(8), offset, batch }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

fn read<T: serde::de::DeserializeOwned>(mut bytes: &[u8]) -> Result<T, WireError> {
    block_on(read_message(&mut bytes))
}

#[test]
fn an_agent_sends_the_bytes_of_version_1() {
    let hello = AgentMessage::Hello { software: "1".into(), host_name: "n".into(), boot: BootId(3) };
    assert_eq!(hex(&frame(&hello)), "00000006000131016e03");
    assert_eq!(hex(&frame(&AgentMessage::Goodbye)), "0000000102");
    let golden = [
        "01 0800 050400",                                            // sent, offset
        "0102 03 01050400 00",                                       // id, boot, offset, dropped
        "0101 fda0bff90003c9020001 066d6c78355f30 0104 0109 010207", // inventory: id, device, state, LID, rate
        "0103312e32 00 00 0100008041080000004210",                   // firmware, model, board, PCIe
        "0100c0000201 01017802",                                     // addresses, retransmissions
        "01 fda0bff90003c9020001 00 0506 0507 01fb0002",             // readings: port, access, times, purpose
        "fb000a fb0002 fb2c01 01 01 fd0000000000010000 00",          // narrow, wide, lacks_extended
    ];
    assert_eq!(hex(&codec::encode(&batch())), golden.concat().replace(' ', ""));
    assert_eq!(read::<AgentMessage>(&frame(&batch())).unwrap(), batch());
}

#[test]
fn the_aggregator_sends_the_bytes_of_version_1() {
    for (message, golden) in [
        (AggregatorMessage::Welcome { interval: Duration::from_secs(10), clock: 1 }, "000a0002"),
        (AggregatorMessage::Stored { batch: BatchId { run: 1, sequence: 2 }, clock: 3 }, "01010206"),
        (AggregatorMessage::Clear { port: PORT, counters: Counter::XmitWait.into() }, "02fda0bff90003c9020001fb0001"),
        (AggregatorMessage::Read { trap: Some(144) }, "030190"),
        (AggregatorMessage::Ignore { ports: vec![PORT] }, "0401fda0bff90003c9020001"),
        (AggregatorMessage::Reset { port: PORT }, "05fda0bff90003c9020001"),
    ] {
        assert_eq!(hex(&codec::encode(&message)), golden);
    }
}

#[test]
fn bad_frames_are_refused_by_cause() {
    let too_large = (MAX_FRAME_BYTES as u32 + 1).to_be_bytes();
    assert!(matches!(read::<AgentMessage>(&too_large), Err(WireError::TooLarge(_))));
    assert!(matches!(read::<AgentMessage>(&[0, 0, 0, 9, 1]), Err(WireError::Stream(_))));
    let claims_a_huge_string = [0, 0, 0, 10, 0, 0xfd, 0, 0, 0, 0, 0, 0, 0, 0x7f];
    assert!(matches!(read::<AgentMessage>(&claims_a_huge_string), Err(WireError::Undecodable(_))));
}

#[test]
fn no_change_of_one_byte_makes_the_decoder_panic_or_read_a_cut_frame() {
    let whole = codec::encode(&batch());
    for at in 0..whole.len() {
        assert!(codec::decode::<AgentMessage, DECODE_LIMIT>(&whole[..at]).is_err());
        for value in 0..=255 {
            let mut changed = whole.clone();
            changed[at] = value;
            let _ = codec::decode::<AgentMessage, DECODE_LIMIT>(&changed);
        }
    }
}

fn hello() -> AgentMessage {
    AgentMessage::Hello { software: "1".into(), host_name: "n".into(), boot: BootId(3) }
}

fn orders() -> [AggregatorMessage; 6] {
    [
        AggregatorMessage::Welcome { interval: Duration::from_secs(10), clock: 1 },
        AggregatorMessage::Stored { batch: BatchId { run: 1, sequence: 2 }, clock: 3 },
        AggregatorMessage::Clear { port: PORT, counters: Counter::XmitWait.into() },
        AggregatorMessage::Read { trap: Some(144) },
        AggregatorMessage::Ignore { ports: vec![PORT] },
        AggregatorMessage::Reset { port: PORT },
    ]
}

#[test]
fn every_message_crosses_both_versions_with_its_fields_as_version_1_has_them() {
    for protocol in [Protocol::V1, Protocol::V2] {
        let (mut agent, mut aggregator) = (Framing::<FromAgent>::new(protocol), Framing::<ToAgent>::new(protocol));
        assert_eq!(
            block_on(aggregator.read_first(&mut &agent.frame(&FromAgent::V1(hello()))[..])).unwrap(),
            FromAgent::V1(hello())
        );
        for order in orders().map(ToAgent::V1) {
            let sent = aggregator.frame(&order);
            assert_eq!(sent == frame(&order), protocol == Protocol::V1);
            assert_eq!(block_on(agent.read_first(&mut &sent[..])).unwrap(), order);
        }
        for message in [batch(), AgentMessage::Goodbye].map(FromAgent::V1) {
            let sent = agent.frame(&message);
            assert!(sent.ends_with(&codec::encode(&message)[1..]));
            assert_eq!(block_on(aggregator.read(&mut &sent[..])).unwrap(), message);
        }
    }
}

#[test]
fn the_greeting_of_version_2_has_these_bytes() {
    let sent = Framing::<FromAgent>::new(Protocol::V2).frame(&FromAgent::V1(hello()));
    assert_eq!(
        sent,
        b"\0\0\0\x4a\x05hello\x43\x011\x01n\x03\x08\x07welcome\x06stored\x05clear\x04read\x06ignore\x05reset\x0dread_physical\x07checked"
    );
}

#[test]
fn a_later_peer_may_add_messages_and_fields_and_is_sent_only_what_it_lists() {
    let later = [
        FromAgent::V1(hello()).to_envelope().and(&vec!["welcome", "read", "beacon"]).and(&"a later field"),
        Envelope::new("cable", &[1u8, 2, 3]),
        FromAgent::V1(batch()).to_envelope().and(&7u8),
    ];
    let stream = later.map(|envelope| frame(&envelope)).concat();
    let (mut aggregator, mut stream) = (Framing::<ToAgent>::new(Protocol::V2), &stream[..]);
    assert_eq!(block_on(aggregator.read_first(&mut stream)).unwrap(), FromAgent::V1(hello()));
    assert_eq!(block_on(aggregator.read(&mut stream)).unwrap(), batch().into());
    assert_eq!(
        orders().map(|order| !aggregator.frame(&order.into()).is_empty()),
        [true, false, false, true, false, false]
    );
}

#[test]
fn pcie_paths_have_their_bytes_and_are_not_sent_in_version_1() {
    let [trained, possible] = [4, 16].map(|lanes| crate::sysfs::PcieRate { gigatransfers_per_second: 8.0, lanes });
    let link = crate::sysfs::PcieLink { address: "a".to_owned(), trained, possible };
    let message = FromAgent::PciePaths([(crate::Guid(7), vec![link])].into());
    assert_eq!(hex(&frame(&message.to_envelope())), "0000001b0a706369655f70617468730f010701016100000041040000004110");
    assert!(Framing::new(Protocol::V1).frame(&message).is_empty());
}
