//! The commands of the runbooks print what the runbooks show.

use std::path::Path;
use std::process::Command;

use ibscope_tests::topology::host;
use ibscope_tests::{Demo, Site, checkout, ibscope, run, wait_until};
use regex_lite::Regex;

const BLIND: &str = "## The monitor is blind";

fn runbooks() -> String {
    std::fs::read_to_string(checkout().join("docs/runbooks.md")).unwrap()
}

fn blocks<'a>(text: &'a str, language: &str) -> impl Iterator<Item = &'a str> {
    text.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

/// Times, amounts and the widths of columns differ from run to run. Numbers in names stay.
fn without_figures(line: &str) -> String {
    let figures = Regex::new(r"(^| )\d[\d.:e-]*").unwrap();
    figures.replace_all(line, " N").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// In that order, with any other lines between them.
fn has_lines(printed: &str, shown: &[&str]) -> bool {
    let mut printed = printed.lines().map(without_figures);
    shown.iter().map(|line| without_figures(line)).all(|shown| match shown.strip_suffix('…') {
        Some("") => true,
        Some(start) => printed.any(|line| line.starts_with(start.trim_end())),
        None => printed.any(|line| line == shown),
    })
}

/// Returns how many commands there were. `folder` has the aggregator's socket.
fn follow(text: &str, folder: &Path) -> usize {
    let commands: Vec<&str> = blocks(text, "console").flat_map(|block| block.split("\n$ ibscope ").skip(1)).collect();
    for command in &commands {
        let (arguments, shown) = command.split_once('\n').unwrap();
        let mut shell = Command::new("sh");
        shell.current_dir(folder).envs([
            ("IBSCOPE_SOCKET", "api.sock"),
            ("IBSCOPE_CONFIG", "/dev/null"),
            ("TZ", "UTC"),
        ]);
        shell.args(["-c", &format!("exec \"$0\" {arguments}")]).arg(ibscope().get_program());
        wait_until(command, || {
            let done = run(&mut shell);
            println!("{done:?}");
            !done.out.is_empty() && has_lines(&done.out, &shown.lines().collect::<Vec<_>>())
        });
    }
    commands.len()
}

#[test]
fn those_of_the_demo() {
    let (demo, text) = (Demo::played(), runbooks());
    std::fs::write(demo.folder.path().join("pod.csv"), blocks(&text, "csv").next().unwrap()).unwrap();
    assert!(follow(text.split_once(BLIND).unwrap().0, demo.folder.path()) >= 15);
}

#[test]
fn that_of_a_blind_monitor() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    site.ibsim.console(&format!("Error \"{}\" 100", host(2)));
    assert!(follow(runbooks().split_once(BLIND).unwrap().1, &site.ibsim.path("")) >= 2);
}
