//! The switches by tier. A large fabric's are small squares in groups, and a group leads to a map of its own.

use ibscope_core::model::{counted, shorten, word};
use maud::{Markup, html};

use super::{Page, parts};
use crate::api::map::{Condition, FabricMap, Group, MapSwitch};
use crate::api::{Failure, Parameters, map};
use crate::daemon::Shared;
use crate::text::links::higher_percent;

const WIDTH: f64 = 1_200.0;
const SQUARE: f64 = 15.0;
const BOX_HEIGHT: f64 = 46.0;
const TITLE_HEIGHT: f64 = 24.0;
const BETWEEN_TIERS: f64 = 90.0;
const CHARACTER_WIDTH: f64 = 7.8;
const NAMED_BELOW: usize = 20;
/// A group's address lists its GUIDs.
const MAX_SWITCHES_IN_AN_ADDRESS: usize = 200;

#[derive(Clone, Copy)]
struct Frame {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Colouring {
    Health,
    Load,
}

impl Colouring {
    /// A class, and the sign for a small square.
    fn of(self, condition: Condition) -> (&'static str, String) {
        match (self, condition.utilisation) {
            (Self::Health, _) => {
                let (class, sign) = parts::health(condition.severity);
                (class, if condition.severity.is_some() { sign.to_owned() } else { String::new() })
            }
            (Self::Load, None) => ("unknown", "?".to_owned()),
            (Self::Load, Some(share)) => {
                let level = [0.1, 0.4, 0.7, 0.9].iter().filter(|&&least| share >= least).count();
                (["load0", "load1", "load2", "load3", "load4"][level], ((share * 10.0) as u8).min(9).to_string())
            }
        }
    }

    fn in_words(self, condition: Condition) -> String {
        match self {
            Self::Health => format!(
                "{} {}",
                parts::health(condition.severity).1,
                condition.severity.map_or("fine".to_owned(), word)
            ),
            Self::Load => higher_percent([condition.utilisation]),
        }
    }
}

pub fn page(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let (map, selected) = (map::map(shared, parameters)?, parameters.all("select").join(","));
    let (by, colouring) =
        if parameters.all("by") == ["load"] { ("load", Colouring::Load) } else { ("health", Colouring::Health) };
    let mut notable: Vec<&MapSwitch> = map.groups.iter().flat_map(|group| &group.switches).collect();
    match colouring {
        Colouring::Health => {
            notable.retain(|switch| switch.condition.severity.is_some());
            notable.sort_by_key(|switch| std::cmp::Reverse(switch.condition.severity));
        }
        Colouring::Load => notable.sort_by(|one, other| {
            other.condition.utilisation.unwrap_or(0.0).total_cmp(&one.condition.utilisation.unwrap_or(0.0))
        }),
    }
    let body = html! {
        h1 { "Map" @if !selected.is_empty() { " of some switches and their neighbours" } }
        div.controls {
            @for (other, name) in [("health", "By health"), ("load", "By load")] {
                a href=(parts::address("map", &[("by", other), ("select", &selected)])) aria-current=[(other == by).then_some("true")] { (name) }
            }
            @if !selected.is_empty() { a href={ "map?by=" (by) } { "Whole fabric" } }
        }
        section {
            @if map.groups.is_empty() { p { "There is no switch." } } @else { (draw(&map, colouring, by)) }
            p.faint {
                @match colouring {
                    Colouring::Health => "A switch shows the worst problem of its links: ✕ critical, ! warning, i info. A thick line is critical, and a dashed one less.",
                    Colouring::Load => "A switch shows its fullest link; in a small square, in tenths. A thick line is over 90% full, and a dashed one over 70%.",
                }
            }
        }
        @if !notable.is_empty() {
            section {
                h2 { @if colouring == Colouring::Load { "Switches with the fullest links" } @else { "Switches with problems" } }
                div.controls {
                    @for switch in notable.iter().take(NAMED_BELOW) {
                        span { span.badge.(colouring.of(switch.condition).0) { (colouring.in_words(switch.condition)) } " " a href={ "node?select=" (switch.guid) } { (switch.short_name) } }
                    }
                    @if colouring == Colouring::Health && notable.len() > NAMED_BELOW { "and " (notable.len() - NAMED_BELOW) " more" }
                }
            }
        }
    };
    Ok(Page::Shown { title: "Map".to_owned(), body })
}

fn is_single(tier: &[Group]) -> bool {
    tier.iter().all(|group| group.switches.len() == 1) && WIDTH / tier.len() as f64 >= 70.0
}

fn columns(width: f64) -> usize {
    (((width - 4.0) / SQUARE) as usize).max(1)
}

/// Each group's place, and the height of all.
fn lay_out(tiers: &[&[Group]]) -> (Vec<Vec<Frame>>, f64) {
    let mut y = TITLE_HEIGHT;
    let mut rows: Vec<Vec<Frame>> = Vec::new();
    for tier in tiers.iter().rev() {
        let (room, most) =
            (WIDTH / tier.len() as f64, tier.iter().map(|group| group.switches.len()).max().unwrap_or(1));
        let across = columns(room - 1.0).min(most).min(60);
        let [width, height] = if is_single(tier) {
            [(room - 8.0).min(230.0), BOX_HEIGHT]
        } else {
            [across as f64 * SQUARE + 4.0, (most.div_ceil(across) + 1) as f64 * SQUARE + 6.0]
        };
        rows.insert(
            0,
            (0..tier.len())
                .map(|place| Frame { x: (place as f64 + 0.5) * room - width / 2.0, y, width, height })
                .collect(),
        );
        y += height + BETWEEN_TIERS;
    }
    (rows, y - BETWEEN_TIERS + 4.0)
}

fn draw(map: &FabricMap, colouring: Colouring, by: &str) -> Markup {
    let tiers: Vec<&[Group]> = map.groups.chunk_by(|one, other| one.tier == other.tier).collect();
    let (rows, height) = lay_out(&tiers);
    let frames = rows.concat();
    html! {
        svg #map viewBox=(format!("0 0 {WIDTH} {height}")) {
            @for bundle in &map.bundles {
                @let [lower, upper] = bundle.groups.map(|place| frames[place]);
                @let [x1, x2] = [lower, upper].map(|frame| (frame.x + frame.width / 2.0).round());
                @let way = if lower.y == upper.y { format!("Q{} {} {x2} {}", x1.midpoint(x2), lower.y - 40.0, upper.y) } else { format!("L{x2} {}", upper.y + upper.height) };
                path.bundle.(colouring.of(bundle.condition).0) fill="none" d=(format!("M{x1} {}{way}", lower.y)) {
                    title { (counted(bundle.condition.links, "link")) ": " (colouring.in_words(bundle.condition)) }
                }
            }
            @for (tier, frames) in tiers.iter().zip(&rows) {
                text.start.caption x="0" y=(frames[0].y - 8.0) { (caption(tier)) }
                @if is_single(tier) {
                    @for (group, frame) in tier.iter().zip(frames) { (labelled(&group.switches[0], *frame, colouring)) }
                } @else {
                    @for (group, frame) in tier.iter().zip(frames) { (squares(group, *frame, colouring, by)) }
                }
            }
        }
    }
}

fn caption(tier: &[Group]) -> String {
    let switches = || tier.iter().flat_map(|group| &group.switches);
    let name = ["Leaves", "Spines", "Cores"]
        .get(tier[0].tier - 1)
        .map_or(format!("Tier {}", tier[0].tier), ToString::to_string);
    match switches().map(|switch| switch.hosts).sum::<usize>() {
        0 => format!("{name}: {}", switches().count()),
        hosts => format!("{name}: {}, with {}", switches().count(), counted(hosts, "adapter port")),
    }
}

fn switch(switch: &MapSwitch, colouring: Colouring, shape: &Markup) -> Markup {
    html! {
        a.switch.(colouring.of(switch.condition).0) href={ "node?select=" (switch.guid) } {
            title { (switch.short_name) ": " (colouring.in_words(switch.condition)) }
            (shape)
        }
    }
}

fn labelled(own: &MapSwitch, Frame { x, y, width, height }: Frame, colouring: Colouring) -> Markup {
    let shape = html! {
        rect x=(x) y=(y) width=(width) height=(height) rx="5" {}
        text x=(x + width / 2.0) y=(y + 19.0) { (shorten(&own.short_name, (width / CHARACTER_WIDTH) as usize)) }
        text x=(x + width / 2.0) y=(y + 36.0) { (colouring.in_words(own.condition)) }
    };
    switch(own, colouring, &shape)
}

fn squares(group: &Group, Frame { x, y, width, height }: Frame, colouring: Colouring, by: &str) -> Markup {
    let guids: Vec<String> =
        group.switches.iter().take(MAX_SWITCHES_IN_AN_ADDRESS).map(|own| own.guid.to_string()).collect();
    html! {
        a href={ "map?by=" (by) "&select=" (guids.join(",")) } {
            title { (group.switches[0].short_name) " and " (group.switches.len() - 1) " more: show with their neighbours" }
            rect.group x=(x) y=(y) width=(width) height=(height) rx="3" {}
            text.faint x=(x + width / 2.0) y=(y + height - 5.0) { (group.switches.len()) }
        }
        @for (place, own) in group.switches.iter().enumerate() {
            @let (left, top) = (x + 3.0 + (place % columns(width)) as f64 * SQUARE, y + 3.0 + (place / columns(width)) as f64 * SQUARE);
            (switch(own, colouring, &html! {
                rect x=(left) y=(top) width=(SQUARE - 2.0) height=(SQUARE - 2.0) rx="2" {}
                text x=(left + SQUARE / 2.0 - 1.0) y=(top + 11.0) { (colouring.of(own.condition).1) }
            }))
        }
    }
}
