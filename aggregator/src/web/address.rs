//! The addresses of pages.

use jiff::Timestamp;
use maud::{Markup, html};

use crate::api::{Failure, Parameters};

pub fn of(page: &str, query: &[(&str, &str)]) -> String {
    let query: Vec<_> = query.iter().filter(|(_, value)| !value.is_empty()).collect();
    let query = serde_urlencoded::to_string(query).unwrap_or_default().replace("%2F", "/").replace("%3A", ":");
    format!("{page}?{query}").trim_end_matches('?').to_owned()
}

/// With the parameters that were `typed`, but for the `changes`. An empty value takes one away.
pub fn changed(page: &str, typed: &Parameters, changes: &[(&str, &str)]) -> String {
    let kept = typed.pairs.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let kept = kept.filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    of(page, &kept.chain(changes.iter().copied()).collect::<Vec<_>>())
}

/// Without scripts there is only the link.
pub fn copy_button(address: &str) -> Markup {
    html! {
        button #copy type="button" { "Copy the address for a ticket" }
        a #permanent href=(address) { "Open that address" }
    }
}

/// For a list of the times from `since` to `until`, which may have been typed as "2h".
pub fn copy_button_of_list(page: &str, typed: &Parameters, since: Option<Timestamp>) -> Result<Markup, Failure> {
    let now = typed.now.unwrap_or_else(Timestamp::now);
    let (since, until) = (typed.time("since")?.or(since), typed.time("until")?.map_or(now, |until| until.min(now)));
    let [since, until] = [since, Some(until)].map(|time| time.map(|time| format!("{time:.3}")).unwrap_or_default());
    Ok(copy_button(&changed(page, typed, &[("since", &since), ("until", &until)])))
}
