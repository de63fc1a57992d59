//! `/metrics` in the text format. It is written as it is sent: 100,000 ports make over 200 MB.

use std::fmt::Write;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Context;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::Uri;
use axum::http::{StatusCode, header};
use axum::routing::{MethodRouter, get};
use ibscope_common::counter::Counter;
use ibscope_core::counters::PortTotals;
use ibscope_core::model::Now;
use jiff::Timestamp;
use tokio::sync::{Semaphore, mpsc};

use super::ports::{Description, Device, Port};
use super::sets::Set;
use super::{Labels, own, physical};
use crate::api::Failure;
use crate::api::Parameters;
use crate::daemon::Shared;
use futures_util::StreamExt;
use tower_http::compression::{CompressionLayer, CompressionLevel};

const CHUNK_BYTES: usize = 256 << 10;
const SCRAPES_AT_ONCE: usize = 4;
/// For a scraper that has stopped reading.
const PATIENCE: Duration = Duration::from_secs(20);

/// The ports of one kind of device. Each counter takes a pass over them, so all that a pass reads lies together.
#[derive(Default)]
struct Columns {
    ports: Vec<Port>,
    /// For each port, what stands before and after the value in its counters' lines.
    text: String,
    totals: [Vec<Total>; Counter::COUNT],
    saturated: Vec<(Labels, f64)>,
}

struct Total {
    value: u64,
    /// Where in `text` the two parts of its port begin, and where they end.
    places: [u32; 3],
}

impl Columns {
    fn add_totals(&mut self, port: &Port, port_totals: &PortTotals, time: Timestamp) {
        let start = self.text.len() as u32;
        let _ = write!(self.text, "{{guid=\"{}\",port=\"{}\"}} ", port.own.guid, port.own.port);
        let middle = self.text.len() as u32;
        self.text.extend([" ", itoa::Buffer::new().format(time.as_millisecond()), "\n"]);
        let places = [start, middle, self.text.len() as u32];
        for (counter, total) in port_totals.totals().iter() {
            self.totals[counter as usize].push(Total { value: counter.in_named_units(total), places });
        }
        let stuck = |counter: Counter| ([port.labels(), vec![("counter", counter.to_string())]].concat(), 1.0);
        self.saturated.extend(port_totals.saturated().iter().map(stuck));
    }
}

pub fn router() -> Router<Arc<Shared>> {
    Router::new().route("/metrics", route().layer(CompressionLayer::new().quality(CompressionLevel::Fastest)))
}

fn route() -> MethodRouter<Arc<Shared>> {
    let (places, clocks) = (Arc::new(Semaphore::new(SCRAPES_AT_ONCE)), Arc::new(Mutex::new(None)));
    get(async move |State(shared): State<Arc<Shared>>, uri: Uri| {
        let sets = Set::chosen(&Parameters::of(&uri, shared.clock.now().wall)?)?;
        let busy = |_| {
            Failure(StatusCode::SERVICE_UNAVAILABLE, format!("the limit of {SCRAPES_AT_ONCE} scrapes is under way"))
        };
        let (place, (sender, mut chunks)) = (places.try_acquire_owned().map_err(busy)?, mpsc::channel(4));
        tokio::task::spawn_blocking(move || {
            let mut page = Page { text: String::new(), sender };
            (write_all(&shared, &sets, steady_clocks(&clocks, shared.clock.now()), &mut page), place).0
        });
        // A page that is cut short must break the connection, or it would be taken for a smaller fabric.
        let next = move |context: &mut Context| {
            chunks.poll_recv(context).map(|chunk| chunk.ok_or_else(|| io::Error::other("it was given up")).transpose())
        };
        let kind = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
        // The compressor asks once more after the end, which must not look like a page that was given up.
        Ok::<_, Failure>((kind, Body::from_stream(futures_util::stream::poll_fn(next).fuse())))
    })
}

/// A reading must have the same time in each scrape, and two looks at two clocks never differ by quite the same.
fn steady_clocks(kept: &Mutex<Option<Now>>, now: Now) -> Now {
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    let still_holds = |kept: &Now| kept.wall_at(now.monotonic).duration_since(now.wall).as_millis().abs() < 100;
    let clocks = kept.filter(still_holds).unwrap_or(now);
    *kept.insert(clocks)
}

fn gather(shared: &Shared, clocks: Now) -> [Columns; 2] {
    let (monitor, now) = (shared.monitor(), shared.clock.now());
    let mut all: [Columns; 2] = Default::default();
    for (id, port_totals) in monitor.ledger().all_totals() {
        // One that has had no link is read too seldom for a series.
        let Some(port) =
            Port::of(monitor.inventory(), id).filter(|_| !monitor.counters().unlinked_ports().contains_key(&id))
        else {
            continue;
        };
        let columns = &mut all[port.own.device as usize];
        // A stale total would draw a flat line, which says that the port is idle.
        if now.monotonic.since(port_totals.read_at()) <= monitor.freshness() {
            columns.add_totals(&port, port_totals, clocks.wall_at(port_totals.read_at()));
        } else if monitor.subnet().peer(id).is_none() {
            continue;
        }
        columns.ports.push(port);
    }
    all
}

fn write_all(shared: &Shared, sets: &[Set], clocks: Now, page: &mut Page) -> Option<()> {
    if sets.contains(&Set::Own) {
        own::families(shared)
            .into_iter()
            .try_for_each(|family| page.family(family.name, family.help, family.series))?;
    }
    if sets.contains(&Set::Physical) {
        for family in physical::families(&shared.monitor(), shared.clock.now()) {
            page.family(family.name, family.help, family.series)?;
        }
    }
    if sets.iter().any(|set| !matches!(set, Set::Own | Set::Physical)) {
        write_ports(gather(shared, clocks), sets, page)?;
    }
    page.send_past(0)?;
    page.send(None)
}

fn write_ports(mut all: [Columns; 2], sets: &[Set], page: &mut Page) -> Option<()> {
    if sets.contains(&Set::Errors) {
        let stuck = all.iter_mut().flat_map(|columns| std::mem::take(&mut columns.saturated));
        page.family("ibscope_port_saturated", "A hardware counter that is stuck at its maximum.", stuck)?;
    }
    for (device, Columns { ports, text, totals, .. }) in Device::ALL.into_iter().zip(all) {
        for description in Description::ALL.into_iter().filter(|_| sets.contains(&Set::Info)) {
            page.family(
                description.name(device),
                description.help(),
                ports.iter().filter_map(|port| port.describe(description)),
            )?;
        }
        for (counter, totals) in Counter::all().zip(totals).filter(|&(counter, _)| sets.contains(&Set::of(counter))) {
            let name = device.counter_name(counter);
            page.heading(&name, &format!("The total of {}.", counter.perfquery_name()));
            for Total { value, places } in totals {
                let [start, middle, end] = places.map(|place| place as usize);
                page.text.extend([&name, &text[start..middle], itoa::Buffer::new().format(value), &text[middle..end]]);
                page.send_past(CHUNK_BYTES)?;
            }
        }
    }
    Some(())
}

struct Page {
    text: String,
    /// `None` is the end.
    sender: mpsc::Sender<Option<String>>,
}

impl Page {
    fn heading(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = write!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}\n");
    }

    /// Names have been made printable, so no value holds a line feed.
    fn family(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) -> Option<()> {
        self.heading(name, help);
        for (labels, value) in series {
            self.text += name;
            for (place, (label, text)) in labels.iter().enumerate() {
                self.text.extend([if place == 0 { "{" } else { "," }, label, "=\""]);
                let mut written = 0;
                for (at, _) in text.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'\\' | b'"')) {
                    self.text.extend([&text[written..at], "\\"]);
                    written = at;
                }
                self.text += &text[written..];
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
            self.send(Some(chunk))?;
        }
        Some(())
    }

    fn send(&self, chunk: Option<String>) -> Option<()> {
        tokio::runtime::Handle::current().block_on(self.sender.send_timeout(chunk, PATIENCE)).ok()
    }
}
