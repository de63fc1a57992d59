//! A ticket, as text to paste.

use ibscope_core::model::{End, counted, time, word};

use super::table::{cells, or_empty, table};
use super::{cables, devices, events, nodes, problems};
use crate::api::levels::LevelsAt;
use crate::api::show::PortDetail;
use crate::api::ticket::{Ticket, TicketLink};

/// For each end. Of more, some are chosen at even steps.
const READINGS_SHOWN: usize = 12;

fn section(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("\n== {title} ==\n{body}") }
}

/// `unseen` is what the ticket does not cover.
pub fn describe(ticket: &Ticket, unseen: &[String]) -> String {
    let simulated = if ticket.simulated { ", of a simulated fabric" } else { "" };
    let mut text = format!(
        "InfiniBand report by ibscope {}{simulated}\nFrom {} to {}\n",
        ticket.version,
        time::show(ticket.since),
        time::show(ticket.until)
    );
    text.extend(unseen.iter().map(|line| format!("{line}.\n")));
    text += &section("Problems", &problems::describe(&ticket.problems, Some(ticket.until), !unseen.is_empty()));
    text.extend(ticket.links.iter().map(describe_link));
    if ticket.links_left_out > 0 {
        text += &format!(
            "\nLeft out: {} with no problem. Select a port to have its link.\n",
            counted(ticket.links_left_out, "link")
        );
    }
    for device in &ticket.devices {
        let place = or_empty(device.location.as_ref().and_then(|location| location.place()));
        let own = [("Name", device.name.clone()), ("GUID", device.guid.to_string()), ("Location", place)];
        let facts =
            own.into_iter().chain(devices::facts(device)).chain([("Not read", or_empty(device.unread.as_ref()))]);
        text += &section(&format!("The {} {}", word(device.kind), device.title()), &nodes::list(facts));
    }
    let cut = if ticket.events_cut { "Earlier events are left out.\n" } else { "" };
    let timeline: String = ticket.events.iter().map(events::line).collect();
    text + &section("Timeline", &format!("{cut}{}", if timeline.is_empty() { "No events.\n" } else { &timeline }))
}

fn describe_link(TicketLink { port, levels }: &TicketLink) -> String {
    let ends: Vec<&PortDetail> = [Some(&port.own), port.peer.as_ref()].into_iter().flatten().collect();
    let whereabouts = End::whereabouts(&ends.iter().map(|end| end.end.clone()).collect::<Vec<_>>());
    let mut text = or_empty(whereabouts.map(|whereabouts| format!("{whereabouts}.\n"))) + &nodes::describe_port(port);
    let counts = nodes::side_by_side(ends.iter().map(|end| cables::count_facts(end.signal.as_ref())).collect());
    if !counts.is_empty() {
        text += &format!("\nAs the devices count them:\n{}", nodes::table_of_ends(port, counts));
    }
    for (end, levels) in ends.iter().zip(levels).filter(|(_, levels)| !levels.is_empty()) {
        text += &format!("\n{} over time:\n{}", end.end, levels_table(levels));
    }
    section(&format!("The link at {}", port.own.end), &text)
}

fn levels_table(levels: &[LevelsAt]) -> String {
    let lanes = |dbm: &[Option<f64>]| {
        dbm.iter().map(|dbm| dbm.map_or("-".to_owned(), |dbm| format!("{dbm:.1}"))).collect::<Vec<_>>().join(" ")
    };
    let count = levels.len().min(READINGS_SHOWN);
    let rows = (0..count).map(|place| &levels[place * (levels.len() - 1) / (count - 1).max(1)]).map(|reading| {
        let [raw, effective, symbol] =
            [reading.raw_ber, reading.effective_ber, reading.symbol_ber].map(|rate| or_empty(rate.map(cables::ber)));
        let celsius = or_empty(reading.temperature_celsius.map(|celsius| format!("{celsius:.0}")));
        cells([
            &time::show(reading.time),
            &celsius,
            &lanes(&reading.tx_dbm),
            &lanes(&reading.rx_dbm),
            &raw,
            &effective,
            &symbol,
            &or_empty(reading.worst_codeword),
        ])
    });
    table(&["TIME", ">°C", ">TX dBm", ">RX dBm", ">RAW BER", ">EFFECTIVE", ">SYMBOL", ">WORST CODEWORD"], rows)
}
