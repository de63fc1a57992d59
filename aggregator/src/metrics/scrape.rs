//! `/metrics` in the text format. It is written as it is sent: 100,000 ports make over 200 MB.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet, Values};
use tokio::sync::mpsc;

use super::ports::{Description, Device, Port};
use super::{Labels, own};
use crate::api::Budget;
use crate::clock::Now;
use crate::engine::Shared;

/// The engine may go on between so many ports.
const PORTS_AT_ONCE: usize = 2_048;
const CHUNK_BYTES: usize = 256 << 10;
const SCRAPES_AT_ONCE: usize = 4;
const SCRAPE_WITHIN: Duration = Duration::from_secs(60);

struct Row {
    port: Port,
    /// None if its last reading is stale: a flat line would say that it is idle.
    totals: Values,
    saturated: CounterSet,
    /// What stands before and after the value in each of its counters' lines.
    around: [String; 2],
}

pub fn route() -> MethodRouter<Arc<Shared>> {
    let (budget, clocks) = (Budget::new(SCRAPES_AT_ONCE, SCRAPE_WITHIN), Arc::new(Mutex::new(None)));
    get(async move |State(shared): State<Arc<Shared>>| {
        let (sender, mut chunks) = mpsc::channel(4);
        let scrape = move || {
            // Only a scraper that has gone away makes it fail.
            let _ = write_all(
                &shared,
                steady_clocks(&clocks, shared.clock.now()),
                &mut Page { text: String::new(), sender },
            );
            Ok(())
        };
        tokio::spawn(async move { budget.spend(scrape).await });
        let stream = futures_util::stream::poll_fn(move |context| chunks.poll_recv(context));
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], Body::from_stream(stream))
            .into_response()
    })
}

/// A reading must have the same time in each scrape, and two looks at two clocks never differ by quite the same.
fn steady_clocks(kept: &Mutex<Option<Now>>, now: Now) -> Now {
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    let still_holds = |kept: &Now| kept.wall_at(now.steady).duration_since(now.wall).as_millis().abs() < 100;
    let clocks = kept.filter(still_holds).unwrap_or(now);
    *kept.insert(clocks)
}

fn gather(shared: &Shared, clocks: Now) -> Vec<Row> {
    let ids: Vec<PortId> = shared.monitor().ledger.accounts().map(|(id, _)| id).collect();
    let mut rows = Vec::with_capacity(ids.len());
    for some in ids.chunks(PORTS_AT_ONCE) {
        let (monitor, now) = (shared.monitor(), shared.clock.now());
        rows.extend(some.iter().filter_map(|&id| {
            let (port, account) = (Port::of(&monitor, id)?, monitor.ledger.account(id)?);
            let is_fresh = now.steady.since(account.read_at()) <= monitor.freshness();
            (is_fresh || monitor.subnet.peer(id).is_some()).then(|| Row {
                totals: if is_fresh { account.totals() } else { Values::default() },
                saturated: if is_fresh { account.saturated() } else { CounterSet::NONE },
                around: [
                    format!("{{guid=\"{}\",port=\"{}\"}} ", port.own.guid, port.own.port),
                    format!(" {}\n", clocks.wall_at(account.read_at()).as_millisecond()),
                ],
                port,
            })
        }));
    }
    rows
}

fn write_all(shared: &Shared, clocks: Now, page: &mut Page) -> Option<()> {
    for family in own::families(shared) {
        page.family(family.name, family.help, family.series)?;
    }
    let rows = gather(shared, clocks);
    let stuck = rows.iter().flat_map(|row| {
        row.saturated.iter().map(|counter| ([row.port.labels(), vec![("counter", counter.to_string())]].concat(), 1.0))
    });
    page.family("ibscope_port_saturated", "A hardware counter that is stuck at its maximum.", stuck)?;
    for device in Device::ALL {
        let rows = || rows.iter().filter(|row| row.port.own.device == device);
        for description in Description::ALL {
            page.family(
                description.name(device),
                description.help(),
                rows().filter_map(|row| row.port.describe(description)),
            )?;
        }
        for counter in Counter::all() {
            let name = device.counter_name(counter);
            page.heading(&name, &format!("The total of {}.", counter.perfquery_name()));
            for (row, total) in rows().filter_map(|row| Some((row, row.totals.get(counter)?))) {
                let mut digits = itoa::Buffer::new();
                page.text.extend([&name, &row.around[0], digits.format(counter.in_named_units(total)), &row.around[1]]);
                page.send_past(CHUNK_BYTES)?;
            }
        }
    }
    page.send_past(0)
}

struct Page {
    text: String,
    sender: mpsc::Sender<Result<String, Infallible>>,
}

impl Page {
    fn heading(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = write!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}\n");
    }

    fn family(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) -> Option<()> {
        self.heading(name, help);
        for (labels, value) in series {
            self.text += name;
            for (place, (label, text)) in labels.iter().enumerate() {
                self.text.extend([if place == 0 { "{" } else { "," }, label, "=\""]);
                for character in text.chars() {
                    match character {
                        '\\' | '"' | '\n' => self.text.extend(character.escape_default()),
                        _ => self.text.push(character),
                    }
                }
                self.text += if place + 1 == labels.len() { "\"}" } else { "\"" };
            }
            let _ = writeln!(self.text, " {value}");
            self.send_past(CHUNK_BYTES)?;
        }
        Some(())
    }

    fn send_past(&mut self, bytes: usize) -> Option<()> {
        if self.text.len() > bytes {
            let chunk = std::mem::replace(&mut self.text, String::with_capacity(CHUNK_BYTES + 1_024));
            tokio::runtime::Handle::current().block_on(self.sender.send_timeout(Ok(chunk), SCRAPE_WITHIN)).ok()?;
        }
        Some(())
    }
}
