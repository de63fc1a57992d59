//! What stands around every page.

use ibscope_core::model::Caveat;
use jiff::tz::TimeZone;
use maud::{DOCTYPE, Markup, html};

use crate::api::caveats::bar_all_clear;
use crate::daemon::Shared;

pub fn around(shared: &Shared, path: &str, title: &str, caveats: &[Caveat], body: &Markup) -> Markup {
    let refresh = shared.interval.as_secs().clamp(2, 60);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · ibscope" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="style.css";
                script type="module" src="refresh.js" {}
                noscript { meta http-equiv="refresh" content="60"; }
            }
            body data-refresh=(refresh) {
                header {
                    a.brand href="./" { "ibscope" }
                    nav {
                        @for (address, name) in [("/", "Overview"), ("/map", "Map"), ("/jobs", "Jobs"), ("/cables", "Cables"), ("/inventory", "Devices"), ("/events", "Events")] {
                            a href={ "." (address) } aria-current=[(address == path).then_some("page")] { (name) }
                        }
                    }
                    @if shared.simulated { span.simulated { "Simulated fabric" } }
                    form action="search" role="search" {
                        input type="search" name="select" aria-label="Search" required
                            placeholder="Host, switch/port, node[01-16], GUID, lid:12, IP or job:123";
                        button { "Search" }
                    }
                }
                p #stale role="alert" hidden {}
                main.unseen[bar_all_clear(caveats)] {
                    @for caveat in caveats {
                        p.caveat.warning[caveat.bars_all_clear] { (caveat.text) "." }
                    }
                    (body)
                    footer { "As of " (shared.clock.now().wall.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z")) ". All times are in that zone." }
                }
            }
        }
    }
}
