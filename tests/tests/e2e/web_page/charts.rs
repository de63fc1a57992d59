//! The charts of a link.

use std::time::Duration;

use ibscope::testing::Past;
use ibscope_common::PortId;
use ibscope_common::counter::{Counter, Values};
use ibscope_tests::topology::{LEAF_1, guid};
use ibscope_tests::{Browser, Site, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::serving;

const ERRORS: &str = "[data-key=Errors]";

fn time_of(browser: &Browser, edge: &str) -> i64 {
    browser.string(&format!("document.querySelector('.plot').dataset.{edge}")).parse().unwrap()
}

/// In percent of the scale, from the oldest step.
fn heights(browser: &Browser, plot: &str) -> Vec<f64> {
    let path = browser.string(&format!("document.querySelector('{plot} .trace.a').getAttribute('d')"));
    path.split([' ', 'h']).skip(1).step_by(2).map(|depth| 100.0 - depth.parse::<f64>().unwrap()).collect()
}

#[test]
fn downs_clears_and_gaps_are_marked_and_a_drag_zooms() {
    let site = Site::healthy();
    let (aggregator, _) = serving(&site);
    site.ibsim.set(LEAF_1, 4, "PortCounters.SymbolErrorCounter", 60_000);
    wait_until("the clear", || !site.events("counters_cleared").is_empty());
    aggregator.stop();
    let stopped = Timestamp::now();
    wait_until("a gap of some steps", || Timestamp::now() > stopped + Duration::from_secs(4));
    let (_aggregator, url) = serving(&site);
    site.ibsim.unlink(LEAF_1, 4);
    wait_until("the down", || !site.events("link_down").is_empty());
    site.ibsim.relink(LEAF_1, 4);
    wait_until("the up", || !site.events("link_up").is_empty());

    for browser in [Browser::chromium, Browser::firefox].map(|start| start()) {
        browser.open(&format!("{url}/link?select=leaf1/4"));
        let marks = browser.texts(&format!("{ERRORS} .event text")).concat();
        assert!(['▼', '▲', '◆'].iter().all(|&sign| marks.contains(sign)), "{marks}");
        assert!(browser.texts(&format!("{ERRORS} .gap")).contains(&"leaf1/4 was not read".to_owned()));

        browser.open(&format!("{url}/link?select=leaf1/4&since=100m&until=1m"));
        let (since, until) = (time_of(&browser, "since"), time_of(&browser, "until"));
        browser.drag(".plot", 0.25, 0.5);
        wait_until("the zoom", || time_of(&browser, "since") != since);
        let shares = ["since", "until"].map(|edge| (time_of(&browser, edge) - since) as f64 / (until - since) as f64);
        assert!((shares[0] - 0.25).abs() < 0.02 && (shares[1] - 0.5).abs() < 0.02, "{shares:?}");
    }
}

/// Two hours of one error a second, which end two minutes into a step of five.
fn add_steady_errors(site: &Site, port: PortId, end: Timestamp) {
    let (mut past, span) = (Past::open(&site.ibsim.path("state")).unwrap(), Duration::from_secs(10));
    let counts: Values = [(Counter::SymbolErrors, 10), (Counter::XmitData, 1 << 30)].into_iter().collect();
    let samples = (0..720).rev().map(|back| (port, end - span * back, span, counts.clone()));
    // Old days are deleted only when there are newer ones.
    let later = (1..7).map(|days| (port, end + Duration::from_secs(86_400) * days, span, counts.clone()));
    past.commit(end, false, samples.chain(later)).unwrap();
}

#[test]
fn errors_are_rates_that_agree_with_history_and_a_copied_address_shows_the_same_when_the_samples_have_gone() {
    let (site, port) = (Site::healthy(), format!("{}/3", guid(LEAF_1)));
    let noon = (Timestamp::now().as_second() / 86_400 - 7) * 86_400 + 43_200;
    let end = Timestamp::from_second(noon + 120).unwrap();
    add_steady_errors(&site, PortId::new(guid(LEAF_1).parse().unwrap(), 3), end);
    let keeping = |time: &str| {
        let aggregator = site.serve(&["--http", "127.0.0.1:0", "--keep-samples", time]);
        wait_until("the seal", || site.ibsim.path("state/heads").read_dir().unwrap().count() == 1);
        (aggregator, super::url(&site))
    };
    let ((aggregator, url), browser) = (keeping("30d"), Browser::chromium());
    let since = (end - SignedDuration::from_mins(50)).to_string();
    browser.open(&format!("{url}/link?select={port}&since={since}&until={end}"));
    browser.click("//button[@id='copy']");
    browser.await_text("#copied", "was copied");
    let copied = browser.paste();
    browser.open(&copied);
    let shown = || {
        (
            browser.texts(".plots .scale, .plots .legend, .plots td"),
            heights(&browser, ERRORS),
            heights(&browser, "[data-key=Traffic]"),
        )
    };
    let before = shown();
    assert_eq!(browser.texts(&format!("{ERRORS} .scale")), ["0 a second", "1 a second", "2 a second"]);
    assert_eq!(before.1, [50.0; 11], "the last step is no drop");
    let history =
        site.ask(&["history", &port, "--since", &since, "--until", &end.to_string(), "--step", "5m", "--json"]).json();
    let counted = |step: &Value| format!("symbol_errors {}", step["counts"][0]["symbol_errors"]);
    let steps: Vec<String> = history["links"][0]["steps"].as_array().unwrap().iter().rev().map(counted).collect();
    assert_eq!(browser.texts(".plots td:nth-child(4)"), steps);
    assert!(browser.text(&format!("{ERRORS} .legend")).ends_with(&counted(&history["links"][0]["whole"])));

    aggregator.stop();
    let (_aggregator, later_url) = keeping("2d");
    wait_until("the samples to go", || site.status()["store"]["tiers"][0]["since"].as_str() > Some(&end.to_string()));
    browser.open(&copied.replace(&url, &later_url));
    assert_eq!(shown(), before);
}
