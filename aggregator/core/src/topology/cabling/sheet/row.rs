//! What one row says: a cable, no cable, or something that cannot be read.

use csv::StringRecord;
use ibscope_common::text::printable;
use ibscope_common::{Guid, StatedRate};

use super::columns::Columns;
use crate::model::{Location, PortName, shorten};
use crate::topology::cabling::plan::StatedPort;

const MAX_CELL_CHARACTERS: usize = 128;
/// What people write for nothing.
const BLANKS: [&str; 9] = ["", "-", "--", "---", "–", "—", "n/a", "na", "none"];
const UNUSED: [&str; 13] = [
    "unused",
    "not used",
    "not in use",
    "spare",
    "empty",
    "free",
    "reserved",
    "disabled",
    "nc",
    "n/c",
    "not connected",
    "unconnected",
    "disconnected",
];
const OTHER_PROTOCOLS: [&str; 4] = ["ethernet", "eth", "roce", "nvlink"];

pub struct RowEnd {
    /// With its adapter, if the row has one.
    pub name: String,
    pub guid: Option<Guid>,
    pub port: StatedPort,
    pub location: Location,
}

pub enum Row {
    Cable(Box<[RowEnd; 2]>, StatedRate),
    /// A note, or a port that is not in use.
    NoCable,
    /// With the cause, and the ends that could be read.
    Unreadable(String, Vec<RowEnd>),
}

fn is_one_of(cell: &str, words: &[&str]) -> bool {
    words.iter().any(|word| cell.trim_matches(['(', ')', '<', '>', '[', ']']).eq_ignore_ascii_case(word))
}

fn quoted(cell: &str) -> String {
    format!("{:?}", shorten(cell, 40))
}

pub struct RowReader<'a> {
    pub columns: &'a Columns,
    pub adapters: &'a [String],
}

/// Our own CSV has an apostrophe before what a spreadsheet would take for a formula.
fn cell(row: &StringRecord, column: Option<usize>) -> &str {
    let text = column
        .and_then(|at| row.get(at))
        .unwrap_or_default()
        .trim_start_matches('\'')
        .trim_matches(|c: char| c.is_whitespace() || c == '"');
    if is_one_of(text, &BLANKS) { "" } else { text }
}

impl RowReader<'_> {
    pub fn read(&self, row: &StringRecord) -> Row {
        let columns = self.columns;
        let says = |column, words: &[&str]| is_one_of(cell(row, column), words);
        let is_unused = |end: usize| {
            let cells = [columns.name[end], columns.guid[end], columns.adapter[end], columns.port[end]];
            cells.iter().all(|&at| cell(row, at).is_empty()) || cells.iter().any(|&at| says(at, &UNUSED))
        };
        let is_out_of_use = columns.states.iter().any(|&at| says(Some(at), &UNUSED) || says(Some(at), &["down"]));
        if is_unused(0)
            || is_unused(1)
            || is_out_of_use
            || says(columns.internal, &["true"])
            || says(columns.protocol, &OTHER_PROTOCOLS)
            || (columns.name.contains(&Some(0)) && cell(row, Some(0)).starts_with('#'))
        {
            return Row::NoCable;
        }
        match ([self.end(row, 0), self.end(row, 1)], self.rate(row)) {
            ([Ok(one), Ok(other)], Ok(rate)) => Row::Cable(Box::new([one, other]), rate),
            (ends, rate) => {
                let cause = ends.iter().find_map(|end| end.as_ref().err().cloned()).or(rate.err()).unwrap_or_default();
                Row::Unreadable(cause, ends.into_iter().flatten().collect())
            }
        }
    }

    fn rate(&self, row: &StringRecord) -> Result<StatedRate, String> {
        let mut cells =
            self.columns.rates.iter().map(|&at| cell(row, Some(at))).filter(|cell| !is_one_of(cell, &["", "auto"]));
        cells.try_fold(StatedRate::default(), |rate, typed| {
            rate.and(typed.parse()?).ok_or_else(|| format!("the rate {} contradicts {rate}", quoted(typed)))
        })
    }

    fn end(&self, row: &StringRecord, end: usize) -> Result<RowEnd, String> {
        let columns = self.columns;
        let name = cell(row, columns.name[end]).split_whitespace().collect::<Vec<_>>().join(" ");
        let guid = match cell(row, columns.guid[end]) {
            "" => name.parse::<Guid>().ok().filter(|_| name.to_lowercase().starts_with("0x")),
            typed => Some(typed.parse().map_err(|error| format!("{error}"))?),
        };
        if name.is_empty() && guid.is_none() {
            return Err("an end has a port, but no name; if cells were merged, write the name in each row".to_owned());
        }
        let (adapter, port) = self.adapter_and_port(row, end, &name)?;
        let name = match (guid, adapter) {
            (Some(guid), _) if name.is_empty() => guid.to_string(),
            (_, Some(adapter)) if !name.to_lowercase().ends_with(&adapter.to_lowercase()) => {
                format!("{name} {adapter}")
            }
            _ => name,
        };
        let text = |column| {
            Some(cell(row, column))
                .filter(|text| !text.is_empty())
                .map(|text| printable(shorten(text, MAX_CELL_CHARACTERS)))
        };
        let unit = text(columns.unit[end])
            .map(|unit| unit.trim_start_matches(['R', 'r', 'U', 'u', ' ']).trim_end_matches(".0").to_owned());
        let location = Location {
            rack: text(columns.rack[end]).or_else(|| text(columns.location[end])),
            unit,
            cable: text(columns.cable[end]).or_else(|| text(columns.cable[1 - end])),
        };
        Ok(RowEnd { name: printable(shorten(&name, 2 * MAX_CELL_CHARACTERS)), guid, port, location })
    }

    fn adapter_and_port(
        &self,
        row: &StringRecord,
        end: usize,
        host: &str,
    ) -> Result<(Option<String>, StatedPort), String> {
        let typed = cell(row, self.columns.adapter[end]);
        let (adapter, its_port) = match PortName::parse(typed) {
            Some(PortName::Number(place)) => (Some(self.numbered_adapter(place)?), None),
            _ if typed == "0" => return Err("adapters are numbered from 1; write its name, such as mlx5_0".to_owned()),
            // Such a column may also have the adapter's model.
            _ => device_and_port(typed, host).unzip(),
        };
        let typed = cell(row, self.columns.port[end]);
        let stated =
            |port: Option<u8>| port.map_or(StatedPort::Unstated, |number| StatedPort::Named(PortName::Number(number)));
        Ok(match (PortName::parse(typed), device_and_port(typed, host)) {
            (Some(PortName::Number(place)), _) if self.columns.counts_adapters[end] && adapter.is_none() => {
                (None, StatedPort::OfAdapter(place))
            }
            (Some(port), _) => (adapter, StatedPort::Named(port)),
            (None, Some((device, port))) => (Some(device), stated(port.or(Some(1)))),
            (None, None) if typed.is_empty() => (adapter, stated(its_port.flatten())),
            (None, None) => return Err(not_a_port(typed)),
        })
    }

    fn numbered_adapter(&self, place: u8) -> Result<String, String> {
        if self.adapters.is_empty() {
            return Ok(format!("U{place}"));
        }
        self.adapters
            .get(usize::from(place) - 1)
            .cloned()
            .ok_or_else(|| format!("the list of adapters has no number {place}"))
    }
}

/// As in `mlx5_0`, `mlx5_0:1`, `HCA-1/2`, `U1/P1`, `mlx5_0 port 1` and UFM's `gpu01 mlx5_0`.
fn device_and_port(typed: &str, host: &str) -> Option<(String, Option<u8>)> {
    let short = |name: &str| name.split(['.', ' ']).next().unwrap_or_default().to_lowercase();
    let typed = typed
        .split_once([' ', ':', '/'])
        .filter(|(first, _)| short(first) == short(host))
        .map_or(typed, |(_, rest)| rest.trim_start());
    let with_port =
        typed.match_indices([':', '/', ' ']).take(4).find_map(|(at, _)| match PortName::parse(&typed[at + 1..])? {
            PortName::Number(port) if typed[..at].contains(|c: char| c.is_ascii_digit()) => {
                Some((typed[..at].trim_end(), Some(port)))
            }
            _ => None,
        });
    let (device, port) = with_port.unwrap_or((typed, None));
    let lower = device.to_lowercase();
    let is_numbered =
        |prefix: &str| lower.strip_prefix(prefix).is_some_and(|rest| rest.trim_start().parse::<u8>().is_ok());
    let is_named =
        ["mlx", "hca", "qib", "hfi", "mthca", "ibp", "ibs", "ibo"].iter().any(|start| lower.starts_with(start))
            && !lower.contains([' ', ':', '/']);
    (is_named || is_numbered("hca") || is_numbered("u")).then(|| (device.to_owned(), port))
}

fn not_a_port(typed: &str) -> String {
    const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let lower = typed.to_lowercase();
    let is_a_date = lower
        .split(['-', '/', '.', ' '])
        .any(|part| MONTHS.contains(&part) || (part.len() == 4 && part.parse::<u16>().is_ok()));
    let advice = if is_a_date {
        "a spreadsheet may have made a date of its label; format the column as text"
    } else {
        "write its number from 1 to 254, a label such as 1/12/2, or an adapter such as mlx5_0"
    };
    format!("{} is not a port: {advice}", quoted(typed))
}
