//! Lists that come from the aggregator, or else from a dump of ibdiagnet.

use std::path::Path;

use ibscope_core::model::Now;
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Selectors;
use crate::api::client::{Client, Query};
use crate::api::{Received, caveats};
use crate::app::dump;
use crate::app::settings::Settings;
use crate::text::output::{self, Format};

pub enum Source {
    Aggregator(Client),
    Dump(Box<Monitor>, Selection, Now),
}

pub enum List<T> {
    /// A later aggregator's JSON may have more fields.
    Received(Vec<Received<T>>),
    Made(Vec<T>),
}

impl Source {
    pub fn of(
        dump: Option<&Path>,
        selectors: &Selectors,
        client: impl Fn() -> anyhow::Result<Client>,
        settings: impl Fn() -> anyhow::Result<Settings>,
    ) -> anyhow::Result<Self> {
        let Some(path) = dump else { return Ok(Self::Aggregator(client()?)) };
        let (monitor, mut notes, now) = dump::scan(&settings()?, path)?;
        let (selection, unmatched) = monitor.select_with_unmatched(&selectors.selectors)?;
        notes.extend(caveats::of_unmatched(unmatched));
        output::before_verdict(&notes, false)?;
        Ok(Self::Dump(Box::new(monitor), selection, now))
    }

    pub fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        query: Query,
        make: impl Fn(&Monitor, &Selection, Now) -> Vec<T>,
    ) -> anyhow::Result<List<T>> {
        Ok(match self {
            Self::Aggregator(client) => {
                let received = client.get(route, &query)?;
                output::note_caveats(client);
                List::Received(received)
            }
            Self::Dump(monitor, selection, now) => List::Made(make(monitor, selection, *now)),
        })
    }
}

pub fn print<T: Serialize>(
    list: List<T>,
    format: &Format,
    csv: fn(&[T]) -> anyhow::Result<String>,
    describe: impl Fn(&[T]) -> String,
) -> anyhow::Result<()> {
    let items = match list {
        List::Received(items) if format.json => return Ok(output::print(&output::json(&items)?)?),
        List::Received(items) => items.into_iter().map(|item| item.value).collect(),
        List::Made(items) => items,
    };
    Ok(output::print(&match format {
        Format { json: true, .. } => output::json(&items)?,
        Format { csv: true, .. } => csv(&items)?,
        _ => describe(&items),
    })?)
}
