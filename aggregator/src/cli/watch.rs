//! `show --watch`: how fast each counter moved between a port's last two readings.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_core::model::{End, scaled, time};
use jiff::Timestamp;
use serde::Serialize;

use super::selecting;
use crate::api::client::Client;
use crate::api::counters::PortView;
use crate::api::status::Status;
use crate::text;
use crate::text::output;

#[derive(Serialize)]
struct Rates {
    #[serde(flatten)]
    end: End,
    time: Timestamp,
    seconds: f64,
    per_second: BTreeMap<Counter, f64>,
}

/// A counter that is stuck at its maximum has no rate.
fn rates(before: &PortView, after: &PortView, seconds: f64) -> Rates {
    let rate = |(&counter, &total): (&Counter, &u64)| {
        Some((counter, total.checked_sub(*before.totals.get(&counter)?)? as f64 / seconds))
    };
    let per_second =
        after.totals.iter().filter(|(counter, _)| !after.saturated.contains(counter)).filter_map(rate).collect();
    Rates { end: after.end.clone(), time: after.time, seconds, per_second }
}

pub fn run(client: &Client, selectors: &[String], count: Option<usize>, is_json: bool) -> anyhow::Result<()> {
    let interval = client.get::<Status>("status", &Vec::new())?.sweep.interval_seconds;
    let mut had_unseen = output::note_caveats(client);
    let (mut last, mut latest, mut updates) = (BTreeMap::<PortId, PortView>::new(), BTreeMap::new(), 0);
    while count.is_none_or(|count| updates < count) {
        let (is_first, mut has_news) = (last.is_empty(), false);
        for port in client.get::<Vec<PortView>>("counters", &selecting(selectors))? {
            if let Some(before) = last.get(&port.end.id()) {
                // A PMA may answer from a cache, so readings out of turn make no rate.
                let seconds = port.time.duration_since(before.time).as_secs_f64();
                if seconds < interval / 2.0 {
                    continue;
                }
                latest.insert(port.end.id(), rates(before, &port, seconds));
                has_news = true;
            }
            last.insert(port.end.id(), port);
        }
        let caveats = client.take_caveats();
        if !had_unseen {
            output::before_verdict(&caveats, false)?;
        }
        had_unseen = !caveats.is_empty();
        anyhow::ensure!(!last.is_empty(), "no such port has been read");
        if is_first && !is_json {
            output::note(&format!("Waiting for the next reading; there is one every {interval} s."));
        }
        if has_news {
            let mut all: Vec<&Rates> = latest.values().collect();
            all.sort_by(|one, other| one.end.order(&other.end));
            output::print(&if is_json { serde_json::to_string(&all)? + "\n" } else { describe(&all) })?;
            updates += 1;
        }
        std::thread::sleep(Duration::try_from_secs_f64((interval / 4.0).min(1.0))?);
    }
    Ok(())
}

fn describe(all: &[&Rates]) -> String {
    let rows = all.iter().map(|rates| {
        let shown = |counter, factor: f64, unit| {
            rates.per_second.get(&counter).map_or("-".to_owned(), |rate| scaled(rate * factor, unit))
        };
        let errors = rates.per_second.iter().filter(|&(counter, &rate)| counter.is_error() && rate > 0.0);
        vec![
            rates.end.to_string(),
            shown(Counter::XmitData, 8.0, "b/s"),
            shown(Counter::RcvData, 8.0, "b/s"),
            shown(Counter::XmitPackets, 1.0, ""),
            shown(Counter::RcvPackets, 1.0, ""),
            shown(Counter::XmitWait, 1.0, ""),
            errors.map(|(counter, rate)| format!("{counter} {rate:.2}")).collect::<Vec<_>>().join(", "),
        ]
    });
    let table =
        text::table(&["PORT", ">SENT", ">RECEIVED", ">PACKETS OUT/S", ">PACKETS IN/S", ">WAITS/S", "ERRORS/S"], rows);
    let clear_screen = if std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
    format!("{clear_screen}{}\n{table}\n", time::show(all.iter().map(|rates| rates.time).max().unwrap_or_default()))
}
