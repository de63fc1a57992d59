//! What isolation and a standby show on the ordinary pages.

use ibscope_tests::topology::{LEAF_2, host};
use ibscope_tests::{Browser, Process, Site, http, ibscope, wait_until};

use super::url;
use crate::isolation::SYMBOL_ERRORS;

#[test]
fn a_links_isolation_is_on_its_pages_and_a_standby_that_follows_is_never_green() {
    let (site, browser, standbys) = (Site::healthy(), Browser::chromium(), http::free_address());
    std::fs::write(site.ibsim.path("ibscope.toml"), "[isolation]\nmode = 'advise'").unwrap();
    let (_primary, url) = (site.serve(&["--http", "127.0.0.1:0", "--config", "ibscope.toml"]), url(&site));
    site.ibsim.set(LEAF_2, 5, SYMBOL_ERRORS, 30_000);
    for page in ["", "node?select=leaf2", "link?select=leaf2/5"] {
        browser.open(&format!("{url}/{page}"));
        browser.await_text("#isolation", "would be disabled");
    }
    site.ask(&["note", "leaf2/5", "--ticket", "INC-4711"]).success();
    browser.open(&format!("{url}/search?select=inc-4711"));
    browser.await_text("h1", "leaf2/5");
    browser.open(&format!("{url}/link?select=leaf2/6"));
    assert_eq!(browser.count("#isolation"), 0);

    let flags =
        ["serve", "--socket", "standby.sock", "--state-dir", "standby", "--interval", "300ms", "--http", &standbys];
    let _standby = Process::start(site.ibsim.on(&host(6), ibscope()).args(flags).args(["--standby-of", &url]));
    wait_until("the standby", || http::get(&format!("http://{standbys}"), &[]).is_some());
    browser.open(&format!("http://{standbys}"));
    browser.await_text("#verdict", "standby, following");
    assert_eq!((browser.count("main.unseen"), browser.count("#verdict.fine")), (1, 0));
    browser.open(&url);
    browser.await_text("#verdict", "primary");
}
