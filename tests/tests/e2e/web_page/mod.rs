//! The web page, in Chromium and Firefox.

mod acting;
mod charts;
mod finding;
mod map;
mod reach;
mod refreshing;

use ibscope_tests::{Process, Site};

/// With its URL.
fn serving(site: &Site) -> (Process, String) {
    (site.serve(&["--http", "127.0.0.1:0"]), url(site))
}

fn url(site: &Site) -> String {
    site.status()["http"].as_str().unwrap().to_owned()
}
