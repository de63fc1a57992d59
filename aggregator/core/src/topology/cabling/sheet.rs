//! A cabling sheet in CSV: a header with a name and a port for each end, and a row for each cable.

use std::collections::HashMap;

use csv::StringRecord;
use ibscope_common::text::{Mistake, printable};
use ibscope_common::{Guid, Speed, Width};

use super::{Cable, Cabling, Device, Socket};

/// Titles and notes may stand above the header.
const HEADER_WITHIN_ROWS: usize = 100;
/// As many as a spreadsheet can have.
const MAX_COLUMNS: usize = 16_384;
/// Sixty columns for each cable of the largest subnet.
const MAX_CELLS: usize = 10_000_000;
const DEVICE_WORDS: [&str; 9] = ["name", "node", "device", "switch", "host", "system", "hca", "adapter", "server"];
const SIDE_WORDS: [&str; 13] =
    ["a", "b", "z", "from", "to", "source", "src", "destination", "dest", "dst", "local", "remote", "peer"];
/// A column with one of these says something about an end, but not which it is.
const OTHER_WORDS: [&str; 10] =
    ["type", "rack", "model", "cable", "label", "location", "serial", "state", "status", "count"];

#[derive(Clone, Copy)]
struct Side {
    name: Option<usize>,
    guid: Option<usize>,
    port: usize,
}

struct Columns {
    sides: [Side; 2],
    rates: Vec<usize>,
    /// These two are in the CSV of `ibscope links`, which also lists what is no cable in use.
    state: Option<usize>,
    internal: Option<usize>,
}

impl Columns {
    /// Each end's columns come before its port, or else each follows its port.
    fn of(header: &StringRecord) -> Option<Self> {
        let titles: Vec<String> = header.iter().map(|title| title.to_lowercase()).collect();
        let has = |at: usize, words: &[&str]| words.iter().any(|word| titles[at].contains(word));
        let is_side = |at: usize| {
            titles[at]
                .split(|c: char| !c.is_alphabetic())
                .all(|word| ["", "end"].contains(&word) || SIDE_WORDS.contains(&word))
        };
        let all = || 0..titles.len();
        let rates: Vec<usize> = all().filter(|&at| has(at, &["speed", "width", "rate"])).collect();
        let plain = |at: usize| !has(at, &OTHER_WORDS) && rates.binary_search(&at).is_err();
        let [first, second] =
            all().filter(|&at| plain(at) && has(at, &["port"]) && !has(at, &["guid"])).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let side = |port: usize, columns: std::ops::Range<usize>| {
            let guid = columns.clone().find(|&at| has(at, &["guid"]));
            let names = columns.filter(|&at| plain(at) && !titles[at].is_empty() && !has(at, &["guid"]));
            let rank = |at: usize| (has(at, &["name"]), has(at, &DEVICE_WORDS), std::cmp::Reverse(at.abs_diff(port)));
            let name = names.filter(|&at| has(at, &DEVICE_WORDS) || is_side(at)).max_by_key(|&at| rank(at));
            name.or(guid).map(|_| Side { name, guid, port })
        };
        let before = side(first, 0..first).zip(side(second, first + 1..second));
        let sides = before.or(side(first, first + 1..second).zip(side(second, second + 1..titles.len())))?;
        let titled = |title: &str| all().find(|&at| titles[at] == title);
        Some(Self { sides: sides.into(), state: titled("state"), internal: titled("internal"), rates })
    }
}

fn rows(source: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    // Text that is already UTF-8, in rows of any length, cannot fail.
    reader.from_reader(source.as_bytes()).into_records().map_while(Result::ok)
}

pub fn parse(source: &str) -> Result<Cabling, Mistake> {
    // The reader counts only line feeds, and gives a row the line on which the one before ended.
    let source = &source.replace("\r\n", "\n").replace('\r', "\n");
    // A quoted line break lets one row go on through any number of lines, and the reader keeps each of its cells.
    if source.bytes().filter(|byte| b",;\t".contains(byte)).count() > MAX_CELLS {
        return Err(Mistake { line: None, cause: format!("it has more than the limit of {MAX_CELLS} cells") });
    }
    let header = |delimiter| {
        let mut first =
            rows(source, delimiter).take(HEADER_WITHIN_ROWS).enumerate().filter(|(_, row)| row.len() <= MAX_COLUMNS);
        first.find_map(|(place, row)| Some((delimiter, place, Columns::of(&row)?, row)))
    };
    let Some((delimiter, place, columns, header)) = [b',', b';', b'\t'].into_iter().find_map(header) else {
        let cause = "no links were found: it is neither output of ibnetdiscover, nor a sheet with a header such as from,from_port,to,to_port";
        return Err(Mistake { line: None, cause: cause.to_owned() });
    };
    let mut sheet = Sheet::default();
    for row in rows(source, delimiter).skip(place + 1).filter(|row| *row != header) {
        let (line, start) =
            row.position().map_or((1, 0), |position| (position.line() as usize, position.byte() as usize));
        let line = line + source.bytes().skip(start).take_while(|&byte| byte == b'\n').count();
        sheet.add(&row, &columns, line).map_err(|cause| Mistake::at(line, cause))?;
    }
    if sheet.cabling.cables.is_empty() {
        return Err(Mistake { line: None, cause: "no links were found below its header".to_owned() });
    }
    Ok(sheet.cabling)
}

#[derive(Default)]
struct Sheet {
    cabling: Cabling,
    places: HashMap<String, usize>,
    /// What is in each port, and on which line.
    peers: HashMap<Socket, (Socket, usize)>,
}

/// Our own CSV has an apostrophe before what a spreadsheet would take for a formula.
fn cell(row: &StringRecord, column: Option<usize>) -> &str {
    column.and_then(|at| row.get(at)).unwrap_or_default().trim_start_matches('\'').trim()
}

impl Sheet {
    fn add(&mut self, row: &StringRecord, columns: &Columns, line: usize) -> Result<(), String> {
        let is_empty = |side: &Side| [side.name, side.guid, Some(side.port)].iter().all(|&at| cell(row, at).is_empty());
        let says = |column, word: &str| cell(row, column).eq_ignore_ascii_case(word);
        // A spare port has only one end, and a note none.
        if columns.sides.iter().any(is_empty) || says(columns.state, "down") || says(columns.internal, "true") {
            return Ok(());
        }
        let ends = [self.socket(row, columns.sides[0], line)?, self.socket(row, columns.sides[1], line)?];
        if ends[0] == ends[1] {
            return Err("both ends are the same port".to_owned());
        }
        for (end, peer) in [(ends[0], ends[1]), (ends[1], ends[0])] {
            match self.peers.insert(end, (peer, line)) {
                None => {}
                // Some sheets list each cable from both of its ends.
                Some((known, _)) if known == peer => return Ok(()),
                Some((_, earlier)) => {
                    return Err(format!(
                        "{}/{} has another cable on line {earlier}",
                        self.cabling.devices[end.0].name, end.1
                    ));
                }
            }
        }
        let mut cable = Cable { ends, width: None, speed: None };
        columns.rates.iter().try_for_each(|&at| read_rate(cell(row, Some(at)), &mut cable))?;
        self.cabling.cables.push(cable);
        Ok(())
    }

    fn socket(&mut self, row: &StringRecord, side: Side, line: usize) -> Result<Socket, String> {
        let (name, guid) = (cell(row, side.name), cell(row, side.guid));
        let (adapter, port) = read_port(cell(row, Some(side.port)))?;
        let guid = match guid {
            "" => name.parse::<Guid>().ok().filter(|_| name.to_lowercase().starts_with("0x")),
            typed => Some(typed.parse().map_err(|error| format!("{error}"))?),
        };
        let words = name.split_whitespace().chain(adapter).collect::<Vec<_>>();
        let name = match guid {
            None if name.is_empty() => return Err("an end has a port, but no name".to_owned()),
            Some(guid) if name.is_empty() => guid.to_string(),
            _ => printable(words.join(" ")),
        };
        let devices = &mut self.cabling.devices;
        let place =
            self.places.entry(guid.map_or_else(|| name.to_lowercase(), |guid| guid.to_string())).or_insert_with(|| {
                devices.push(Device {
                    guids: guid.into_iter().collect(),
                    aliases: vec![name.clone()],
                    name,
                    line: Some(line),
                });
                devices.len() - 1
            });
        Ok((*place, port))
    }
}

/// A number, as in `7`, `P7` and a spreadsheet's `7.0`; or a host's adapter, as in `mlx5_0` and `HCA-1/2`.
fn read_port(typed: &str) -> Result<(Option<&str>, u8), String> {
    let number = |typed: &str| {
        let lower = typed.to_lowercase();
        let digits = lower.strip_prefix("port").or(lower.strip_prefix('p')).unwrap_or(&lower).trim();
        let whole = digits.split_once(['.', ',']).filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'));
        whole.map_or(digits, |(whole, _)| whole).parse().ok().filter(|port| (1..=254).contains(port))
    };
    let (adapter, port) = typed.rsplit_once('/').unwrap_or((typed, "1"));
    let is_adapter =
        ["mlx", "hca", "qib", "hfi", "ibp", "ibs"].iter().any(|start| adapter.to_lowercase().starts_with(start));
    let of_adapter = number(port).filter(|_| is_adapter).map(|port| (Some(adapter), port));
    number(typed).map(|port| (None, port)).or(of_adapter).ok_or_else(|| {
        format!("{typed:?} is not a port: write its number from 1 to 254 as ibnetdiscover does, or an adapter such as mlx5_0")
    })
}

/// As in `4xHDR`, `4x HDR`, `HDR`, `4x` and `4`. HDR100 and NDR200 are two lanes.
fn read_rate(typed: &str, cable: &mut Cable) -> Result<(), String> {
    let lower = typed.to_lowercase().replace("hdr100", "2xhdr").replace("ndr200", "2xndr");
    let (lanes, speed) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let speed = speed.trim_start().strip_prefix(['x', '×']).filter(|_| !lanes.is_empty()).unwrap_or(speed).trim();
    let unknown = || format!("{typed:?} is not a rate such as 4xHDR, HDR or 4x");
    if !lanes.is_empty() {
        cable.width = Some(lanes.parse().ok().and_then(Width::from_lanes).ok_or_else(unknown)?);
    }
    if !speed.is_empty() {
        cable.speed = Some(Speed::from_name(speed).ok_or_else(unknown)?);
    }
    Ok(())
}
