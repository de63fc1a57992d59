//! A page that brings itself up to date.

use ibscope_tests::topology::{LEAF_1, LEAF_2};
use ibscope_tests::{Browser, Site, wait_until};
use serde_json::json;

use super::serving;

fn new_faults_appear_and_what_the_reader_did_stays(browser: &Browser) {
    let site = Site::healthy();
    let (aggregator, url) = serving(&site);
    site.ibsim.unlink(LEAF_2, 4);
    browser.open(&format!("{url}/link?select=leaf2/4"));
    browser.await_text("#problems", "is down");
    browser.click("//section[@id='problems']//summary");
    browser.click("//summary[.='The steps as a table']");
    browser.fill("//input[@name='since']", "yester");
    let state = "[document.activeElement.name, document.activeElement.value, [...document.querySelectorAll('details')].map(one => one.open)]";
    (0..2).for_each(|_| browser.await_refresh());
    assert_eq!(browser.evaluate(state), json!(["since", "yester", [false, true]]));

    browser.open(&url);
    let (problem, link) = (browser.text("#problems h3 a"), "window.kept");
    browser.evaluate(&format!(
        "({link} = document.querySelector('#problems h3 a'), {link}.focus(), getSelection().selectAllChildren({link}))"
    ));
    browser.evaluate(&format!("(document.body.style.minHeight = '300vh', {link}.scrollIntoView())"));
    let place = || browser.evaluate(&format!("Math.round({link}.getBoundingClientRect().y / 10)"));
    let before = place();
    site.ibsim.set(LEAF_1, 3, "PortCounters.SymbolErrorCounter", 40_000);
    browser.await_text("#problems h3", "Bit errors");
    assert_ne!(browser.text("#problems h3 a"), problem, "a worse one stands above it");
    let in_use = browser.evaluate(&format!("[document.activeElement === {link}, getSelection().toString()]"));
    assert_eq!((in_use, place()), (json!([true, problem]), before));
    assert_eq!(browser.count("#stale:not([hidden]), .has-old-selection"), 0);

    browser.evaluate("getSelection().selectAllChildren(document.querySelector('footer'))");
    wait_until("the notice of the selection", || browser.count(".has-old-selection") == 1);
    aggregator.stop();
    browser.await_text("#stale:not([hidden])", "does not answer");
}

#[test]
fn in_chromium() {
    new_faults_appear_and_what_the_reader_did_stays(&Browser::chromium());
}

#[test]
fn in_firefox() {
    new_faults_appear_and_what_the_reader_did_stays(&Browser::firefox());
}
