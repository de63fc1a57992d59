use clap::ValueEnum;
use ibscope_core::model::{EventKind, word};
use maud::html;

use super::{Page, parts};
use crate::api::{Failure, Parameters, events};
use crate::daemon::Shared;

const EVENTS_SHOWN: usize = 200;

pub fn page(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let events = events::events(shared, &parameters.clone().with("limit", EVENTS_SHOWN))?;
    let typed = |name| parameters.all(name).join(",");
    let older = events.first().filter(|_| events.len() == EVENTS_SHOWN).map(|oldest| {
        let pairs = parameters.clone().with("before", oldest.id).pairs;
        parts::address("events", &pairs.iter().map(|(name, value)| (&name[..], &value[..])).collect::<Vec<_>>())
    });
    let body = html! {
        h1 { "Events" }
        form.controls action="events" {
            label { "Of " input name="select" value=(typed("select")) placeholder="everything"; }
            label {
                "Kind "
                select name="kind" {
                    option value="" { "any" }
                    @for kind in EventKind::value_variants().iter().map(word) { option selected[kind == typed("kind")] { (kind) } }
                }
            }
            label { "Since " input name="since" value=(typed("since")) placeholder="2h, 02:47 or a date"; }
            label { "Until " input name="until" value=(typed("until")) placeholder="now"; }
            button { "Show" }
        }
        section {
            (parts::events(&events))
            @if let Some(older) = older { p { a href=(older) { "Older events" } } }
        }
    };
    Ok(Page::Shown { title: "Events".to_owned(), body })
}
