//! The cables, the devices, and the text for a vendor.

use maud::{Markup, html};

use super::form::{Control, Field, Form};
use super::tables::{ROWS_SHOWN, Row, table};
use super::{Outcome, markup};
use crate::api::cables::CableView;
use crate::api::{self, Failure, Parameters};
use crate::daemon::Shared;
use crate::text::{self, cables, devices};

fn footnotes(notes: Vec<String>) -> Markup {
    html! { @for note in notes { p.faint { (markup::sentence(&note)) } } }
}

/// The first of the cables that the parameters select.
pub fn cable_section(shared: &Shared, parameters: &Parameters, title: &str) -> Result<Markup, Failure> {
    let (all, count) = api::cables::first(shared, parameters, ROWS_SHOWN)?;
    let row = |cable: &CableView| Row::new(cable.ends.iter().map(markup::end), cables::row(cable));
    Ok(html! {
        section #cables {
            h2 { (title) }
            @if all.is_empty() { p { "No cable matches." } } @else { (table(&cables::HEADINGS, all.iter().map(row))) }
            @if count > ROWS_SHOWN { p { "These are the first " (ROWS_SHOWN) " of " (count) ". To list all: " code { "ibscope cables" } } }
            (footnotes(cables::unread(&all)))
        }
    })
}

pub fn cables(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let find = Field { name: "find", label: "Serial or part", if_empty: "any", control: Control::Text(Vec::new()) };
    let form = Form { action: "cables", fields: vec![Field::selector("all"), find] };
    Ok(form.page(shared, typed, "Cables", |parameters| {
        let groups = api::parts::parts(shared, parameters)?;
        let rows = groups.iter().map(|group| Row::new([], cables::part_row(group)));
        Ok(html! {
            @if !groups.is_empty() && parameters.all("find").is_empty() { section { h2 { "By part number" } (table(&cables::PART_HEADINGS, rows)) } }
            (cable_section(shared, parameters, "Each cable")?)
        })
    }))
}

pub fn inventory(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let form = Form { action: "inventory", fields: vec![Field::selector("all")] };
    Ok(form.page(shared, typed, "Devices", |parameters| {
        let all = api::inventory::inventory(shared, parameters)?;
        let rows = all.iter().map(|device| {
            Row::new([html! { a href={ "node?select=" (device.guid) } { (device.title()) } }], devices::row(device))
        });
        Ok(html! { section { (table(&devices::HEADINGS, rows)) (footnotes(devices::notes(&all))) } })
    }))
}

pub fn ticket(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let ticket = api::ticket::ticket(shared, &typed.clone().prepared(shared)?)?;
    let text = text::ticket::describe(&ticket, &typed.caveats.unseen());
    Ok(Outcome::page("Ticket", html! { h1 { "Text for the vendor" } section { pre { (text) } } }))
}
