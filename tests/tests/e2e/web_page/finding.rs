//! From the overview, the search field and the event log to what was wanted.

use ibscope_tests::{Browser, Demo, http, wait_until};
use serde_json::json;

const SEARCH: &str = "//header//input";

#[test]
fn the_overview_leads_to_the_bad_cable_and_the_search_to_all_else() {
    let (demo, browser) = (Demo::played(), Browser::chromium());
    browser.open(&demo.url);
    assert!(browser.text("h1").contains("critical problem") && browser.text("header").contains("Simulated"));
    browser.click("//a[starts-with(., 'Bit errors from')]");
    browser.await_text("h1", "leaf02/3 ↔ node009 mlx5_0/1");
    assert!(browser.text("#problems").contains("Next:") && browser.text("#jobs").contains("train-llm"));
    let cable = http::json(&format!("{}/api/v1/cables", demo.url), &[("select", "leaf02/3")]);
    let serial = cable[0]["modules"][0]["serial"].as_str().unwrap();
    assert!(browser.text("#ends").contains(serial));
    browser.click("//h1/a[1]");
    wait_until("the front panel", || browser.count(".panel .port") == 40);
    assert_eq!(browser.text(".port.critical"), "3✕");

    for (typed, heading) in [
        ("node[003-006]", "4 nodes"),
        ("SPINE01", "spine01"),
        ("leaf01/2", "leaf01/2 ↔"),
        ("DE017", "node017"),
        (&serial.to_lowercase(), "leaf02/3"),
        ("81234", "Job 81234"),
        ("node004 node005", "2 nodes"),
        ("job:81235", "Job 81235"),
        ("Pine", "“Pine”"),
    ] {
        browser.enter(SEARCH, typed);
        browser.await_text("h1", heading);
    }
    assert_eq!(browser.texts("#nodes a"), ["spine01", "spine02"]);
    browser.enter(SEARCH, "node[024-026]");
    browser.await_text(".caveat", "Not on the fabric: node[025-026]");
    assert_eq!(browser.complaints(), json!([]), "nothing fails to load, and nothing is from elsewhere");

    browser.enter(SEARCH, "laef03");
    browser.await_text("h1", "Not found");
    browser.click("//section[@id='near']//a[1]");
    browser.await_text("h1", "leaf03");
    for (wrong, named) in
        [("link?select=leaf01/99", "no port 99"), ("node?select=lfea", "lfea"), ("job?job=7", "no job 7")]
    {
        browser.open(&format!("{}/{wrong}", demo.url));
        assert!(browser.text("h1") == "Not found" && browser.text(".failure").contains(named), "{wrong}");
    }
    browser.open(&format!("{}/old/evnts", demo.url));
    assert!(browser.text(".failure").contains("/old/evnts"));
    browser.click("//main//a[.='/events']");
    browser.await_text("h1", "Events");
    assert!(http::get(&format!("{}/evnts", demo.url), &[]).unwrap().1.starts_with("{\"error\""));
}

#[test]
fn the_event_log_narrows_and_pages_back_and_a_mistake_stands_beside_its_field() {
    let (demo, browser) = (Demo::played(), Browser::firefox());
    let value = |name: &str| browser.string(&format!("document.querySelector('main [name={name}]').value"));
    browser.open(&format!("{}/events", demo.url));
    assert!(
        browser.evaluate("[...document.getElementById('select').list.options].some(one => one.value === 'node002')")
            == true
    );
    browser.fill("//input[@id='select']", "laef01");
    browser.click("//select/option[.='link_down']");
    browser.enter("//input[@id='since']", "last nihgt");
    browser.await_text("#since + datalist + .mistake", "\"last nihgt\" is not a time");
    assert!(browser.text("#select ~ .mistake").contains("\"leaf01\"") && browser.count("[aria-invalid]") == 2);
    assert_eq!(["select", "kind", "since"].map(value), ["laef01", "link_down", "last nihgt"]);

    browser.fill("//input[@id='select']", "node002");
    browser.enter("//input[@id='since']", "1h");
    browser.await_text("#events", "node002");
    let asked = [("select", "node002"), ("kind", "link_down"), ("since", "1h")];
    let expected = http::json(&format!("{}/api/v1/events", demo.url), &asked);
    assert_eq!(json!(browser.texts("#events td:last-child")), json!([expected[0]["summary"]]));
    browser.enter("//input[@id='until']", "2h");
    browser.await_text("#until ~ .mistake", "is not before until");

    let ids =
        || browser.evaluate("[...document.querySelectorAll('#events tbody tr')].map(row => Number(row.dataset.key))");
    browser.open(&format!("{}/events?limit=2&before=6", demo.url));
    for expected in [json!([5, 4]), json!([3, 2])] {
        wait_until("that page", || ids() == expected);
        browser.click("//a[@id='older']");
    }
    wait_until("the first event", || ids() == json!([1]));
    assert_eq!(browser.count("#older"), 0);
    browser.click("//a[@id='newest']");
    wait_until("the newest events", || ids()[0].as_u64() > Some(5));
}
