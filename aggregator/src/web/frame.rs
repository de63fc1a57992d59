//! What stands around every page.

use ibscope_core::model::Caveat;
use jiff::tz::TimeZone;
use maud::{DOCTYPE, Markup, html};

use super::{Page, SCRIPTS, markup};
use crate::api::caveats::bar_all_clear;
use crate::daemon::Shared;

pub const MENU: [(&str, &str); 6] = [
    ("/", "Overview"),
    ("/map", "Map"),
    ("/jobs", "Jobs"),
    ("/cables", "Cables"),
    ("/inventory", "Devices"),
    ("/events", "Events"),
];

/// The way to the overview. Only a wrong address is more than one level deep.
pub fn root_from(path: &str) -> String {
    format!("./{}", "../".repeat(path.matches('/').count().saturating_sub(1)))
}

pub fn around(shared: &Shared, path: &str, caveats: &[Caveat], page: &Page) -> Markup {
    let (refresh, root) = (shared.interval.as_secs().clamp(2, 60), root_from(path));
    let now = shared.clock.now().wall.to_zoned_datetime(TimeZone::system());
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · ibscope" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href={ (root) "style.css" };
                @for (name, _) in SCRIPTS { script type="module" src={ (root) (name) } {} }
                noscript { meta http-equiv="refresh" content="60"; }
            }
            body data-refresh=(refresh) {
                a.skip href="#content" { "Skip to the content" }
                header {
                    a.brand href=(root) { "ibscope" }
                    nav aria-label="Pages" {
                        @for (address, name) in MENU {
                            a href={ (root) (address[1..]) } aria-current=[(address == path).then_some("page")] { (name) }
                        }
                    }
                    @if shared.simulated { span.simulated { "Simulated fabric" } }
                    form action={ (root) "search" } role="search" {
                        input type="search" name="select" aria-label="Search" required
                            placeholder="Name, switch/port, node[01-16], serial or job";
                        button { "Search" }
                    }
                }
                p #stale role="alert" hidden {}
                main #content .unseen[bar_all_clear(caveats)] tabindex="-1" {
                    div #caveats {
                        @for caveat in caveats { p.caveat.warning[caveat.bars_all_clear] { (markup::sentence(&caveat.text)) } }
                    }
                    (page.body)
                    footer { "As of " (now.strftime("%Y-%m-%d %H:%M:%S %Z")) ". All times are in that zone." }
                }
                div.notices {
                    p #old-selection { "The selected text is not brought up to date." }
                    p #copied role="status" {}
                }
            }
        }
    }
}
