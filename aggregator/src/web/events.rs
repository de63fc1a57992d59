//! The event log.

use clap::ValueEnum;
use ibscope_core::model::{EventKind, word};
use maud::html;

use super::form::{Control, Field, Form};
use super::{Outcome, address, tables};
use crate::api::{Failure, Parameters, events};
use crate::daemon::Shared;

const EVENTS_SHOWN: usize = 200;

pub fn page(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let mut kinds: Vec<String> = EventKind::value_variants().iter().map(word).collect();
    kinds.sort();
    let kind = Field { name: "kind", label: "Kind", if_empty: "any", control: Control::OneOf(kinds) };
    let fields = vec![Field::selector("all"), kind, Field::since("the beginning"), Field::until()];
    Ok(Form { action: "events", fields }.page(shared, typed, "Events", |parameters| {
        let shown = parameters.limit(EVENTS_SHOWN as u32, tables::ROWS_SHOWN as u32)?.max(1);
        let found = events::events(shared, &parameters.clone().with("limit", shown + 1))?;
        let (older, events) = found.split_at(found.len().saturating_sub(shown));
        let before = |id: &str| address::changed("events", typed, &[("before", id)]);
        Ok(html! {
            div.controls { (address::copy_button_of_list("events", typed, None)?) }
            section #events {
                (tables::events(events))
                nav aria-label="More events" {
                    @if !typed.all("before").is_empty() { a #newest href=(before("")) { "Newest events" } }
                    @if !older.is_empty() { a #older href=(before(&events[0].id.to_string())) { "Older events" } }
                }
            }
        })
    }))
}
