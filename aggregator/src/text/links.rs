use ibscope_common::{Speed, Width};
use ibscope_core::model::{scaled, word};

use super::{cells, counters, or_empty};
use crate::api::history::Step;
use crate::api::links::{LinkState, LinkView};

pub fn is_notable(link: &LinkView) -> bool {
    link.has_errors() || (link.state == LinkState::Down && !link.retired)
}

pub fn table(links: &[&LinkView], with_traffic: bool) -> String {
    let peak = links.iter().any(|link| link.peak_utilisation.is_some()).then_some(">PEAK");
    let traffic_headings = [">A TO B", ">B TO A"].into_iter().filter(|_| with_traffic).chain(peak);
    let has_locations = links.iter().flat_map(|link| &link.ends).any(|end| end.location.is_some());
    let headings: Vec<&str> = ["END A", "END B", "STATE", "RATE"]
        .into_iter()
        .chain(traffic_headings)
        .chain(has_locations.then_some("WHERE"))
        .chain(["ERRORS"])
        .collect();
    let rows = links.iter().map(|link| {
        let mut row = cells([&link.ends[0], &link.ends[1], &state(link), &rate(link.width, link.speed)]);
        row.extend(
            (0..2).filter(|_| with_traffic).map(|end| traffic(link.bytes_per_second[end], link.utilisation[end])),
        );
        row.extend(link.peak_utilisation.map(higher_percent));
        row.extend(has_locations.then(|| location(link)));
        let errors: Vec<String> = ["A", "B"]
            .iter()
            .enumerate()
            .filter_map(|(end, label)| {
                let errors =
                    if link.errors[end].is_none() && !link.retired { "not read".to_owned() } else { errors(link, end) };
                (!errors.is_empty()).then(|| format!("{label}: {errors}"))
            })
            .collect();
        row.push(errors.join("; "));
        row
    });
    super::table(&headings, rows)
}

/// As in "C-017: A1 U40 to A2 U10".
fn location(link: &LinkView) -> String {
    let locations = link.ends.each_ref().map(|end| end.location.as_deref().cloned().unwrap_or_default());
    let places = locations.each_ref().map(|own| {
        own.rack.iter().cloned().chain(own.unit.iter().map(|unit| format!("U{unit}"))).collect::<Vec<_>>().join(" ")
    });
    let way = places
        .iter()
        .any(|place| !place.is_empty())
        .then(|| places.map(|place| if place.is_empty() { "?".to_owned() } else { place }).join(" to "));
    locations.into_iter().find_map(|own| own.cable).into_iter().chain(way).collect::<Vec<_>>().join(": ")
}

pub fn rate(width: Option<Width>, speed: Option<Speed>) -> String {
    width.zip(speed).map_or("?".to_owned(), |(width, speed)| format!("{width} {speed}"))
}

pub fn state(link: &LinkView) -> String {
    match link {
        LinkView { retired: true, .. } => "retired".to_owned(),
        LinkView { unreachable: true, .. } => "unreachable".to_owned(),
        _ => word(link.state),
    }
}

pub fn traffic(bytes_per_second: Option<f64>, share: Option<f64>) -> String {
    let share = or_empty(share.map(|share| format!(" {:3.0}%", share * 100.0)));
    bytes_per_second.map_or("-".to_owned(), |bytes| scaled(bytes * 8.0, "b/s") + &share)
}

pub fn higher_percent(shares: impl IntoIterator<Item = Option<f64>>) -> String {
    shares.into_iter().flatten().reduce(f64::max).map_or("-".to_owned(), |share| format!("{:.0}%", share * 100.0))
}

pub fn errors(link: &LinkView, end: usize) -> String {
    counters::errors(link.errors[end].iter().flatten(), &link.lower_bounds[end])
}

pub fn step_errors(step: &Step, end: usize) -> String {
    counters::errors(step.counts[end].iter().flatten(), &step.lower_bounds[end])
}
