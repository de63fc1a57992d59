//! The cables, the devices, and the text for a vendor.

use maud::{Markup, html};

use super::parts::{ROWS_SHOWN, table};
use super::{Page, parts};
use crate::api::{self, Failure, Parameters};
use crate::daemon::Shared;
use crate::text::{self, cables, devices};

fn footnotes(notes: Vec<String>, count: usize, command: &str) -> Markup {
    html! {
        @if count > ROWS_SHOWN { p { "These are the first " (ROWS_SHOWN) " of " (count) ". Narrow them, or use `ibscope " (command) "`." } }
        @for note in notes { p.faint { (note) } }
    }
}

fn selector_field(parameters: &Parameters) -> Markup {
    html! { label { "Of " input name="select" value=(parameters.all("select").join(",")) placeholder="all hosts and switches"; } }
}

pub fn cables(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let ((all, count), groups) =
        (api::cables::first(shared, parameters, ROWS_SHOWN)?, api::parts::parts(shared, parameters)?);
    let body = html! {
        h1 { "Cables" }
        form.controls action="cables" {
            (selector_field(parameters))
            label { "Serial or part " input name="find" value=(parameters.all("find").concat()); }
            button { "Show" }
        }
        @if !groups.is_empty() {
            section { h2 { "By part number" } (table(&cables::PART_HEADINGS, groups.iter().map(|group| (Vec::new(), cables::part_row(group))))) }
        }
        section {
            @if all.is_empty() { p { "No cables." } } @else {
                (table(&cables::HEADINGS, all.iter().map(|cable| (cable.ends.iter().map(parts::end).collect(), cables::row(cable)))))
            }
            (footnotes(cables::unread(&all), count, "cables"))
        }
    };
    Ok(Page::Shown { title: "Cables".to_owned(), body })
}

pub fn inventory(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let all = api::inventory::inventory(shared, parameters)?;
    let rows = all.iter().map(|device| {
        (vec![html! { a href={ "node?select=" (device.guid) } { (device.title()) } }], devices::row(device))
    });
    let body = html! {
        h1 { "Devices" }
        form.controls action="inventory" { (selector_field(parameters)) button { "Show" } }
        section { (table(&devices::HEADINGS, rows)) (footnotes(devices::notes(&all), all.len(), "inventory")) }
    };
    Ok(Page::Shown { title: "Devices".to_owned(), body })
}

pub fn ticket(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let ticket = api::ticket::ticket(shared, parameters)?;
    let body = html! { h1 { "Text for the vendor" } section { pre { (text::ticket::describe(&ticket, &parameters.caveats.unseen())) } } };
    Ok(Page::Shown { title: "Ticket".to_owned(), body })
}
