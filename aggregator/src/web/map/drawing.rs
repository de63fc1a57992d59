//! The map as SVG. Each tier is a column, so that every box has room for its name however many there are.

use ibscope_core::model::{counted, shorten};
use maud::{Markup, html};

use super::Addresses;
use super::colouring::Colouring;
use crate::api::map::{Bundle, FabricMap, Group};

const BOX_WIDTH: f64 = 270.0;
const BOX_HEIGHT: f64 = 26.0;
const ROW_HEIGHT: f64 = 32.0;
const CAPTION_HEIGHT: f64 = 30.0;
/// How far the links within a tier bow out.
const BOW: f64 = 70.0;
/// A short column is spread beside a long one, but stays on the first screen.
const WIDEST_SPREAD: f64 = 700.0;
const CHARACTERS_IN_A_BOX: usize = 35;

/// Of a tier's boxes and the lines to the next. Three tiers fit a desktop's screen. More scroll, since smaller text could not be read.
fn column_width(tiers: usize) -> f64 {
    BOX_WIDTH + if tiers > 3 { 80.0 } else { 160.0 }
}

/// The upper left corner of each group's box, and the size of all.
fn lay_out(tiers: &[&[Group]]) -> (Vec<[f64; 2]>, [f64; 2]) {
    let height = tiers.iter().map(|tier| tier.len()).max().unwrap_or(0) as f64 * ROW_HEIGHT;
    let corners = tiers.iter().enumerate().flat_map(|(column, tier)| {
        let pitch = (height.min(WIDEST_SPREAD) / tier.len() as f64).max(ROW_HEIGHT);
        let x = 2.0 + column as f64 * column_width(tiers.len());
        (0..tier.len()).map(move |row| [x, (CAPTION_HEIGHT + (row as f64 + 0.5) * pitch - BOX_HEIGHT / 2.0).round()])
    });
    let width = (tiers.len() - 1) as f64 * column_width(tiers.len()) + BOX_WIDTH + BOW / 2.0 + 4.0;
    (corners.collect(), [width, CAPTION_HEIGHT + height])
}

pub fn draw(map: &FabricMap, colouring: Colouring, addresses: &Addresses) -> Markup {
    let tiers: Vec<&[Group]> = map.groups.chunk_by(|one, other| one.tier == other.tier).collect();
    let (corners, [width, height]) = lay_out(&tiers);
    // What is drawn last lies on top.
    let mut bundles: Vec<&Bundle> = map.bundles.iter().collect();
    bundles.sort_by_key(|bundle| colouring.rank(bundle.condition));
    html! {
        svg #map width=(width) height=(height) viewBox=(format!("0 0 {width} {height}")) role="group" aria-label="The switches by tier" {
            @for bundle in bundles { (line(map, bundle, bundle.groups.map(|group| corners[group]), colouring, addresses)) }
            @for (column, tier) in tiers.iter().enumerate() {
                text.start.caption x=(2.0 + column as f64 * column_width(tiers.len())) y="16" { (caption(tier)) }
            }
            @for (group, &corner) in map.groups.iter().zip(&corners) { (labelled_box(group, corner, colouring, addresses)) }
        }
    }
}

fn caption(tier: &[Group]) -> String {
    let switches = || tier.iter().flat_map(|group| &group.switches);
    let name = ["Leaves", "Spines", "Cores"].get(tier[0].tier - 1);
    let name = name.map_or(format!("Tier {}", tier[0].tier), ToString::to_string);
    match switches().map(|switch| switch.hosts).sum::<usize>() {
        0 => format!("{name}: {}", switches().count()),
        hosts => format!("{name}: {}, with {}", switches().count(), counted(hosts, "adapter port")),
    }
}

/// The keyboard passes over the lines, which may be hundreds. Each link is also on the pages of its switches.
fn line(
    map: &FabricMap,
    bundle: &Bundle,
    corners: [[f64; 2]; 2],
    colouring: Colouring,
    addresses: &Addresses,
) -> Markup {
    let [[x1, y1], [x2, y2]] = corners.map(|[x, y]| [x, y + BOX_HEIGHT / 2.0]);
    let start = x1 + BOX_WIDTH;
    let rest =
        if x1 == x2 { format!("Q{} {} {start} {y2}", start + BOW, y1.midpoint(y2)) } else { format!("L{x2} {y2}") };
    let (path, [one, other]) = (format!("M{start} {y1}{rest}"), bundle.groups.map(|group| &map.groups[group].name));
    html! {
        a.bundle.(colouring.class(bundle.condition)) href=(addresses.of_bundle(map, bundle)) tabindex="-1" {
            title { (counted(bundle.condition.links, "link")) " between " (shorten(one, 80)) " and " (shorten(other, 80)) ": " (colouring.in_words(bundle.condition)) }
            path.target d=(path) {}
            path.line d=(path) {}
        }
    }
}

fn labelled_box(group: &Group, [x, y]: [f64; 2], colouring: Colouring, addresses: &Addresses) -> Markup {
    let (condition, is_one) = (group.condition(), group.switches.len() == 1);
    let (sign, count) =
        (colouring.sign(condition), if is_one { String::new() } else { format!("{} ▸", group.switches.len()) });
    let room = CHARACTERS_IN_A_BOX - sign.chars().count() - count.chars().count() - 2;
    html! {
        a.switch.group[!is_one].(colouring.class(condition)) href=(addresses.of_group(group)) {
            title {
                (shorten(&group.name, 400)) ": " (colouring.in_words(condition))
                @if !is_one { ". Open its " (group.switches.len()) " switches" }
            }
            rect x=(x) y=(y) width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="5" {}
            text.start x=(x + 7.0) y=(y + 17.0) { tspan.sign { (sign) } " " (shorten(&group.name, room)) }
            text.end x=(x + BOX_WIDTH - 7.0) y=(y + 17.0) { (count) }
        }
    }
}
