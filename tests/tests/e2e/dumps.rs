//! Judging a dump of ibdiagnet, with no fabric and no daemon.

use ibscope_tests::{Finished, checkout, ibscope, run};
use serde_json::{Value, json};

/// Of the subnet, in the dump.
const KEY: &str = "5ec2e75ec2e75ec2";

fn small() -> String {
    std::fs::read_to_string(checkout().join("aggregator/src/testing/small.db_csv")).unwrap()
}

/// The file is `dump`, and the unchanged one `small`.
fn with_dump(text: &str, arguments: &[&str]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("dump"), text).unwrap();
    std::fs::write(folder.path().join("small"), small()).unwrap();
    let finished = run(ibscope().current_dir(folder.path()).args(arguments));
    let printed = format!("{}{}", finished.out, finished.err).to_lowercase();
    assert!(!printed.contains(&KEY[..8]) && !printed.contains("6828274379"), "the key is printed: {printed}");
    finished
}

fn problems(text: &str) -> Vec<Value> {
    let scanned = with_dump(text, &["scan", "--from", "dump", "--json"]).json();
    let of = |problem: &Value| json!([problem["kind"], problem["ends"][0]["name"], problem["ends"][0]["port"]]);
    scanned["problems"].as_array().unwrap().iter().map(of).collect()
}

#[test]
fn thousands_of_errors_are_a_problem_with_its_cable_and_a_few_are_none() {
    assert_eq!(problems(&small()), [json!(["bit_errors", "leaf1", 2])]);
    let scanned = with_dump(&small(), &["scan", "--from", "dump"]);
    assert!(scanned.code == Some(1) && scanned.out.contains("SN0002"), "{scanned:?}");
    assert_eq!(with_dump(&small().replace(",5200,", ",0,"), &["scan", "--from", "dump"]).code, Some(0));
}

#[test]
fn its_cables_and_devices_are_listed_and_what_it_lacks_is_null() {
    let cables = with_dump(&small(), &["cables", "--from", "dump", "--json"]).json();
    let serials: Vec<&Value> = cables.as_array().unwrap().iter().map(|cable| &cable["modules"][0]["serial"]).collect();
    assert_eq!(serials, [&Value::Null, &json!("SN0002"), &Value::Null]);
    let temperatures = [0, 1].map(|end| &cables[1]["modules"][end]["temperature_celsius"]);
    assert_eq!(temperatures, [&json!(55.0), &Value::Null]);

    let devices = with_dump(&small(), &["inventory", "--from", "dump", "node3", "--json"]).json();
    assert_eq!([&devices[0]["firmware"], &devices[0]["usual_firmware"]], ["28.36.1002", "28.39.1002"]);
}

#[test]
fn diff_compares_two_dumps() {
    assert_eq!(with_dump(&small(), &["diff", "small", "dump"]).code, Some(0));
    let without = small().replace("0x0000000000000010,3,0x0000000000000040,1\n", "");
    let differences = with_dump(&without, &["diff", "small", "dump", "--json"]).json();
    assert_eq!(differences["missing"].as_array().unwrap().len(), 1, "{differences}");
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    assert_eq!(problems(&format!("\u{feff}{}", small().replace('\n', "\r\n"))), problems(&small()));
}

#[test]
fn a_dump_that_is_damaged_or_has_no_counters_is_never_an_all_clear_and_its_key_is_never_quoted() {
    let whole = small();
    let without_counters = whole.replace("_PM_INFO", "_OTHER");
    for (text, cause) in [
        (whole[..whole.find("END_PM_INFO").unwrap()].to_owned(), "is the file cut short?"),
        (whole.replace("MKey,LID,", "LID,MKey,"), "is not a whole number that fits its column"),
        (whole.replacen(",1,0,4,5,2,2049", "", 1), "it has 9 cells, and PORTS has 15 columns"),
        (whole.repeat(2), "give one dump at a time"),
        (without_counters, "The dump has no counters"),
        ("hello".to_owned(), "is this an ibdiagnet2.db_csv file?"),
    ] {
        let scanned = with_dump(&text, &["scan", "--from", "dump"]);
        assert!(
            scanned.code == Some(2) && format!("{}{}", scanned.out, scanned.err).contains(cause),
            "{cause}: {scanned:?}"
        );
    }
}
