//! The links that are isolated, or would be.

use ibscope_core::model::word;
use maud::{Markup, html};

use super::markup;
use super::tables::{Row, table};
use crate::api::isolation::{self, IsolatedLink};
use crate::api::{Failure, Parameters};
use crate::daemon::Shared;
use crate::text;

/// Nothing, unless a selected link has a record or all is paused.
pub fn section(shared: &Shared, parameters: &Parameters) -> Result<Markup, Failure> {
    let isolation = isolation::list(shared, parameters)?;
    let row = |link: &IsolatedLink| {
        let mut row = Row::new(link.ends.iter().map(markup::end), vec![word(link.stage), link.cause.clone()]);
        row.cells.push(markup::sentence(&text::isolation::stage(link)));
        row
    };
    Ok(html! {
        @if !isolation.links.is_empty() || isolation.status.pause.is_some() {
            section #isolation {
                h2 { "Isolation" }
                p { (markup::sentence(&format!("Mode {}", text::isolation::tally(&isolation.status)))) }
                (table(&["Port", "Leads to", "Stage", "Cause", "Now"], isolation.links.iter().map(row)))
            }
        }
    })
}
