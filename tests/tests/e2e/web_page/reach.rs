//! On a phone, with only a keyboard, and through a proxy.

use ibscope_tests::{Browser, Demo, Process, Site, http, target, wait_until};
use serde_json::json;

#[test]
fn every_page_fits_a_phone_and_names_its_controls() {
    let (demo, browser) = (Demo::played(), Browser::phone(360));
    let pages = "- map map?by=load jobs job?job=81234 cables inventory events events?since=x node?select=leaf02 node?select=node009 \
        link?select=leaf02/3 ticket?select=leaf02/3 search?select=node[001-009] search?select=ea search?select=zzz no/such/page";
    // Only the drawing of the map may be wider than the screen.
    let too_wide = "[document.documentElement, ...document.querySelectorAll('section')].filter(one => one.scrollWidth > one.clientWidth)
        .map(one => one.textContent.slice(0, 60))";
    let unnamed = "[...document.querySelectorAll('input:not([type=hidden]), select, button, a, .badge')]
        .filter(one => !(one.labels?.length || one.ariaLabel || one.textContent.trim())).map(one => one.outerHTML)";
    for page in pages.split_whitespace() {
        browser.open(&format!("{}/{}", demo.url, page.trim_start_matches('-')));
        browser.evaluate("document.querySelectorAll('details').forEach(group => group.open = true)");
        assert_eq!(browser.evaluate(&format!("[innerWidth, {too_wide}, {unnamed}]")), json!([360, [], []]), "{page}");
    }
}

#[test]
fn the_keyboard_alone_leads_through_the_map_to_a_link_and_zooms() {
    let demo = Demo::played();
    for browser in [Browser::chromium, Browser::firefox].map(|start| start()) {
        let choose = |text: &str, heading: &str| {
            let focused = || browser.string("document.activeElement.ariaLabel ?? document.activeElement.textContent");
            let is_reached = (0..100).any(|_| (browser.press([Browser::TAB]), focused()).1.starts_with(text));
            assert!(is_reached, "{text}");
            assert_ne!(browser.string("getComputedStyle(document.activeElement).outlineStyle"), "none");
            browser.press([Browser::ENTER]);
            browser.await_text("h1", heading);
        };
        browser.open(&demo.url);
        choose("Map", "Map");
        choose("leaf02: ", "leaf02");
        choose("leaf02/3 to node009", "↔ node009");
        choose("Zoom out", "↔ node009");
        wait_until("the longer time", || browser.string("location.search").contains("since=20"));
    }
}

#[test]
fn it_works_under_a_path_of_a_proxy_with_a_token() {
    const TOKEN: &str = "correct-horse-battery";
    let (site, address) = (Site::healthy(), http::free_address());
    std::fs::write(site.ibsim.path("token"), TOKEN).unwrap();
    let _aggregator = site.serve(&["--http", "127.0.0.1:0", "--http-token-file", "token"]);
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let settings = format!(
        "daemon off; master_process off; pid pid; events {{}}
        http {{ access_log off; {folders} server {{ listen {address}; location /hpc/ib/ {{ proxy_pass {}/; }} }} }}",
        super::url(&site)
    );
    std::fs::write(site.ibsim.path("nginx.conf"), settings).unwrap();
    let mut nginx = std::process::Command::new(target().join("rigs/nginx/usr/sbin/nginx"));
    let _proxy = Process::start(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(site.ibsim.path("")));
    let root = format!("http://{address}/hpc/ib/");
    wait_until("the proxy to ask for the token", || http::get(&root, &[]).is_some_and(|(status, _)| status == 401));

    for browser in [Browser::chromium, Browser::firefox].map(|start| start()) {
        browser.open(&root.replace("//", &format!("//anyone:{TOKEN}@")));
        browser.await_text("h1", "healthy");
        browser.enter("//header//input", "LEAF1/2");
        browser.await_text("h1", "leaf1/2 ↔");
        browser.await_refresh();
        browser.click("//button[@id='copy']");
        assert!(browser.paste().starts_with(&format!("{root}link?select=0x")));
        browser.open(&format!("{root}no/such/page"));
        assert_eq!(browser.string("getComputedStyle(document.querySelector('header')).display"), "flex");
        browser.click("//main//a[.='overview']");
        browser.await_text("h1", "healthy");
    }
}
