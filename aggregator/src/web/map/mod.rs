//! The switches by tier, in groups that open, and the links between two groups.

mod colouring;
mod drawing;

use axum::http::StatusCode;
use colouring::Colouring;
use ibscope_common::Guid;
use ibscope_core::model::{counted, shorten, word};
use maud::{Markup, html};

use super::{Outcome, address, tables};
use crate::api::map::{Bundle, FabricMap, Group, Grouping, MapSwitch};
use crate::api::{Failure, Parameters, map};
use crate::daemon::Shared;

const SWITCHES_NAMED: usize = 20;
const LONGEST_NAME: usize = 80;

/// Where the map leads. What was chosen on it stays chosen.
struct Addresses<'a>(&'a Parameters);

impl Addresses<'_> {
    fn map(&self, changes: &[(&str, &str)]) -> String {
        address::changed("map", self.0, changes)
    }

    fn of_group(&self, group: &Group) -> String {
        match &group.switches[..] {
            [only] => format!("node?select={}", only.guid),
            all => self.map(&[("open", &all[0].guid.to_string())]),
        }
    }

    fn of_bundle(&self, map: &FabricMap, bundle: &Bundle) -> String {
        let [one, other] = bundle.groups.map(|group| map.groups[group].switches[0].guid.to_string());
        match bundle.links[..] {
            [only] => format!("link?select={}", only[0]),
            _ => address::changed("links", self.0, &[("between", &one), ("between", &other)]),
        }
    }
}

pub fn page(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let (map, addresses) = (map::map(shared, &typed.clone().prepared(shared)?)?, Addresses(typed));
    let colouring = if typed.all("by") == ["load"] { Colouring::Load } else { Colouring::Health };
    let (selected, grouping) = (typed.all("select").join(","), typed.all("group").pop().unwrap_or(word(Grouping::Pod)));
    let current = |is_so: bool| is_so.then_some("true");
    let part = map.opened.as_deref().or(Some(&selected[..]).filter(|selected| !selected.is_empty()));
    let body = html! {
        h1 { "Map" @if let Some(part) = part { " of " (shorten(part, LONGEST_NAME)) ", with the switches next to it" } }
        nav.controls aria-label="What the map shows" {
            @if map.opened.is_some() && !selected.is_empty() { a href=(addresses.map(&[("open", "")])) { "◂ Close this group" } }
            @if part.is_some() { a #back href=(addresses.map(&[("open", ""), ("select", "")])) { "◂ The whole fabric" } }
            @for (by, other) in [("health", Colouring::Health), ("load", Colouring::Load)] {
                a href=(addresses.map(&[("by", by)])) aria-current=[current(other == colouring)] { "By " (by) }
            }
            @for other in map.groupings.iter().map(word).filter(|_| map.groupings.len() > 1) {
                a href=(addresses.map(&[("group", &other), ("open", "")])) aria-current=[current(other == grouping)] { "Group by " (other) }
            }
        }
        (notable(&map, colouring))
        section #drawing {
            @if map.groups.is_empty() { p { "There is no switch." } } @else { div.scrolls { (drawing::draw(&map, colouring, &addresses)) } }
            p.faint { (colouring.legend()) " A box with ▸ is a group, and opens. A line leads to its links." }
        }
    };
    Ok(Outcome::page("Map", body))
}

fn notable(map: &FabricMap, colouring: Colouring) -> Markup {
    let all = map.groups.iter().flat_map(|group| &group.switches);
    let mut notable: Vec<&MapSwitch> = all.filter(|switch| colouring.rank(switch.condition).is_some()).collect();
    notable.sort_by_key(|switch| std::cmp::Reverse(colouring.rank(switch.condition)));
    html! {
        @if !notable.is_empty() {
            section #notable {
                h2 { @if colouring == Colouring::Load { "Switches with the fullest links" } @else { "Switches to look at" } }
                div.controls {
                    @for switch in notable.iter().take(SWITCHES_NAMED) {
                        span data-key=(switch.guid) {
                            span.badge.(colouring.class(switch.condition)) { (colouring.in_words(switch.condition)) } " "
                            a href={ "node?select=" (switch.guid) } { (switch.title) }
                        }
                    }
                    @if colouring == Colouring::Health && notable.len() > SWITCHES_NAMED { "and " (notable.len() - SWITCHES_NAMED) " more" }
                }
            }
        }
    }
}

/// The links of one line of the map. `between` names a switch of each of its two groups.
pub fn links_page(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let (map, between) =
        (map::map(shared, &typed.clone().prepared(shared)?)?, typed.each("between", str::parse::<Guid>)?);
    let is_named = |&group: &usize| map.groups[group].switches.iter().any(|switch| between.contains(&switch.guid));
    let bundle = map.bundles.iter().find(|bundle| bundle.groups.iter().all(is_named));
    let bundle = bundle.ok_or_else(|| Failure(StatusCode::NOT_FOUND, "the map has no such line".to_owned()))?;
    let [one, other] = bundle.groups.map(|group| shorten(&map.groups[group].name, LONGEST_NAME));
    let cut = if bundle.links.len() > tables::ROWS_SHOWN {
        format!(": the first {}", tables::ROWS_SHOWN)
    } else {
        String::new()
    };
    let body = html! {
        h1 { (counted(bundle.links.len(), "link")) " between " (one) " and " (other) }
        nav { a #back href=(Addresses(typed).map(&[("between", "")])) { "◂ Back to the map" } }
        (tables::links_with_totals(&format!("Worst first{cut}"), map::links_of(shared, bundle, tables::ROWS_SHOWN).iter()))
    };
    Ok(Outcome::page("Links", body))
}
