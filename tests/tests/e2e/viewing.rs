//! `top` in tmux, and a hostile description in every output.

use std::path::{Path, PathBuf};
use std::process::Command;

use ibscope_tests::{Browser, Demo, Process, http, ibscope, probe, rig, run, wait_for, wait_until};

use crate::prometheus::check_metrics;

/// A tmux of its own, with one window of 80 by 24.
struct Terminal {
    socket: PathBuf,
    _server: Process,
}

impl Terminal {
    fn running(folder: &Path, command: &Command) -> Self {
        let socket = folder.join("tmux");
        let server = Process::start(
            rig("usr/bin/tmux").env("LANG", "C.UTF-8").args(["-D", "-f", "/dev/null", "-S"]).arg(&socket),
        );
        wait_until("tmux", || socket.exists());
        let terminal = Self { socket, _server: server };
        let words = [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_str().unwrap());
        let start = ["new-session", "-d", "-x", "80", "-y", "24", "env", "NO_COLOR=1", "IBSCOPE_CONFIG=/dev/null"];
        terminal.tmux(&start.into_iter().chain(words).collect::<Vec<_>>());
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        run(rig("usr/bin/tmux").env("LANG", "C.UTF-8").args(["-N", "-S"]).arg(&self.socket).args(arguments)).success()
    }

    #[track_caller]
    fn shows_after(&self, keys: &[&str], wanted: &[&str]) -> String {
        keys.iter().for_each(|key| drop(self.tmux(&["send-keys", key])));
        wait_for(&format!("{wanted:?} on the screen"), || {
            Some(self.tmux(&["capture-pane", "-p", "-e"]))
                .filter(|screen| wanted.iter().all(|text| screen.contains(text)))
        })
    }
}

#[test]
fn top_sorts_filters_and_opens_a_link_in_a_small_terminal_without_colour() {
    let demo = Demo::played();
    let terminal = Terminal::running(demo.folder.path(), &demo.command(&["top"]));
    let screen = terminal.shows_after(&[], &["(simulated)", "CRITICAL", "Busiest links", "98%"]);
    assert!(!screen.contains("\x1b[31") && !screen.contains("\x1b[38;"), "{screen}");
    terminal.shows_after(&["s"], &["Most stalled links", "40%"]);
    terminal.shows_after(&["e", "Enter"], &["A: leaf02/3", "B: node009 mlx5_0/1", "B counted 0 errors", "█", "Next:"]);
    let filtered = terminal.shows_after(&["Left", "b", "/", "node003", "Enter"], &["No problems of node003"]);
    wait_until("the one link", || terminal.shows_after(&[], &[]).matches("leaf0").count() == 1);
    assert!(filtered.contains("Busiest links of node003"));
    terminal.shows_after(&["/", "laef01", "Enter"], &["NOT UPDATED: nothing matches"]);
    terminal.tmux(&["send-keys", "q"]);
    wait_until("it to end", || terminal.tmux(&["list-sessions"]).is_empty());

    let once = run(&mut demo.command(&["top", "--once", "-n", "1"])).success();
    let erring = once.split_once("Most errors in the last hour\n").unwrap().1;
    assert!(
        erring.lines().count() == 2 && erring.contains("leaf02/3") && once.contains("CRITICAL") && !once.contains("-0"),
        "{once}"
    );
    assert!(run(&mut demo.command(&["top"])).err.contains("--once"));
}

const SHOWN: &str = r#"=<img src=x id=bad>"'\\n\u{1b}[2J\xff}0"#;

/// An aggregator, its folder and its URL.
fn with_hostile_descriptions() -> (Process, tempfile::TempDir, String) {
    let (folder, address) = (tempfile::tempdir().unwrap(), http::free_address());
    let settings = format!("interval = '300ms'\nstate_dir = 'state'\nsocket = 'api.sock'\nhttp = '{address}'");
    std::fs::write(folder.path().join("settings"), settings).unwrap();
    let aggregator = Process::start(probe().current_dir(folder.path()).args(["hostile", "settings"]));
    let url = format!("http://{address}");
    wait_until("the problem", || http::get(&url, &[]).is_some_and(|(_, page)| page.contains("Bit errors")));
    (aggregator, folder, url)
}

#[test]
fn a_hostile_description_is_plain_text_in_every_output() {
    let (_aggregator, folder, url) = with_hostile_descriptions();
    let command = |line: &str| {
        let mut command = ibscope();
        command.args(line.split(' ')).args(["--url", &url]);
        command
    };
    let lists =
        ["problems", "links", "counters", "events", "history *}0/3", "certify --since 1h", "cables", "inventory"];
    let others =
        ["show *}0/3", "route node001 *}1", "affected *}0/3", "top --once", "ticket *}0/3", "topology --routes *}0"];
    let layouts = ["topology", "topology --format dot", "counters --format perfmgr", "counters --format perfmgr-mach"];
    let lines = lists.iter().flat_map(|list| ["", " --json", " --csv"].map(|format| format!("{list}{format}")));
    for line in lines.chain(others.into_iter().chain(layouts).map(str::to_owned)) {
        let printed = run(&mut command(&line)).out;
        assert!(printed.contains("[2J") && !printed.contains(['\x1b', '\u{fffd}']), "{line}: {printed}");
        assert!(printed.lines().all(|text| text.matches("id=bad").count() == text.matches("[2J").count()), "{line}");
        assert!(!line.ends_with("--csv") || !(printed.contains("\n\"=") || printed.contains(",\"=")), "{line}");
    }
    check_metrics(&url);
    let terminal = Terminal::running(folder.path(), &command("top"));
    terminal.shows_after(&[], &["CRITICAL"]);
    terminal.shows_after(&["Enter"], &[&format!("A: {SHOWN}/3")]);
}

#[test]
fn a_hostile_description_is_plain_text_in_a_browser() {
    let (_aggregator, _folder, url) = with_hostile_descriptions();
    let browser = Browser::chromium();
    for page in [
        "",
        "map",
        "events",
        "node?select=*}0",
        "link?select=*}0/3",
        "search?select=*",
        "search?select=<img id=bad>",
        "search?select=id=bad",
        "events?select=<img id=bad>",
    ] {
        browser.open(&format!("{url}/{page}"));
        assert!(browser.count("img") == 0 && browser.text("main").contains("id=bad>"), "{page}");
    }
    browser.open(&format!("{url}/node?select=*}}0"));
    assert_eq!(browser.text("h1"), SHOWN);
}
