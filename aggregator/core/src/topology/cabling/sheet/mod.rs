//! A cabling sheet in CSV: finding its header, and making a plan of its rows.

mod choices;
mod columns;
mod loose_titles;
mod row;
mod titles;

use std::collections::HashMap;

use csv::StringRecord;
use ibscope_common::StatedRate;
use ibscope_common::text::Mistake;

use super::plan::{Cable, Cabling, Device, StatedEnd, StatedPort, UnreadRow};
use crate::model::counted;
use crate::topology::names::Naming;
pub use choices::{ColumnChoices, SheetOptions};
use columns::Columns;
use row::{Row, RowEnd, RowReader};

/// Titles and notes may stand above the header.
const HEADER_WITHIN_ROWS: usize = 100;
/// A header's titles are read for no more columns than this.
const MAX_COLUMNS: usize = 1_000;
/// Sixty columns for each cable of the largest subnet.
const MAX_CELLS: usize = 10_000_000;
/// Past this the file is not what it was taken for.
const MAX_UNREAD_ROWS: usize = 10_000;
const DELIMITERS: [u8; 4] = *b",;\t|";

fn rows(source: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    // Text that is already UTF-8, in rows of any length, cannot fail.
    reader.from_reader(source.as_bytes()).into_records().map_while(Result::ok)
}

struct Header {
    delimiter: u8,
    place: usize,
    titles: StringRecord,
    columns: Columns,
    has_known_titles: bool,
}

/// The first row that names both ends, with a port for each if any row has that.
fn find_header(source: &str, choices: &ColumnChoices) -> Result<Header, Mistake> {
    let (mut best, mut lacking) = (None::<((usize, usize), Header)>, None);
    for delimiter in DELIMITERS {
        let first: Vec<StringRecord> = rows(source, delimiter)
            .take(HEADER_WITHIN_ROWS)
            .map(|row| row.iter().take(MAX_COLUMNS).collect())
            .collect();
        for (place, titles) in first.iter().cloned().enumerate().filter(|(_, row)| row.len() > 1) {
            let guessed = Columns::guess(&titles, &first[place + 1..]);
            let guessed = if guessed.completeness() == Some(2) {
                guessed
            } else {
                loose_titles::columns(&titles).unwrap_or(guessed)
            };
            let known_ports = guessed.completeness().unwrap_or(0);
            let columns = match guessed.overrule(choices, &titles) {
                Ok(columns) => columns,
                Err(column) => {
                    lacking = if known_ports > 0 { Some(column) } else { lacking.or(Some(column)) };
                    continue;
                }
            };
            let is_filled = columns.name.iter().chain(&columns.port).flatten().all(|&at| !titles[at].is_empty());
            let Some(rank) = columns.completeness().filter(|_| is_filled).map(|ports| (known_ports, ports)) else {
                continue;
            };
            if best.as_ref().is_none_or(|(best, _)| rank > *best) {
                best = Some((rank, Header { delimiter, place, titles, columns, has_known_titles: known_ports > 0 }));
            }
            if rank == (2, 2) {
                break;
            }
        }
        if best.as_ref().is_some_and(|(rank, _)| rank.0 == 2) {
            break;
        }
    }
    let cause = match lacking {
Some(column) => format!("no header has the column {column:?}"),
None => "no links were found: it is neither output of ibnetdiscover, nor a sheet with a header such as from,from_port,to,to_port. To name its columns, give --columns from=1,from_port=2,to=3,to_port=4".to_owned(),
};
    best.map(|(_, header)| header).ok_or(Mistake { line: None, cause })
}

pub fn parse(source: &str, options: &SheetOptions) -> Result<Cabling, Mistake> {
    // The reader counts only line feeds, and gives a row the line on which the one before ended.
    let source = &source.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{a0}', '\u{202f}', '\0'], " ");
    // A quoted line break lets one row go on through any number of lines, and the reader keeps each of its cells.
    if source.bytes().filter(|byte| DELIMITERS.contains(byte)).count() > MAX_CELLS {
        return Err(Mistake { line: None, cause: format!("it has more than the limit of {MAX_CELLS} cells") });
    }
    let Header { delimiter, place, titles, columns, has_known_titles } = find_header(source, &options.columns)?;
    let reader = RowReader { columns: &columns, adapters: &options.adapters };
    // Columns that were given by number need no header.
    let has_header = has_known_titles || !is_a_cable(&reader, &titles);
    let is_header = |row: &StringRecord| has_header && row.iter().take(MAX_COLUMNS).eq(&titles);
    let (mut sheet, mut left_out) = (Sheet::default(), 0_usize);
    for row in
        rows(source, delimiter).skip(place).filter(|row| !is_header(row) && row.iter().any(|cell| !cell.is_empty()))
    {
        let (line, start) =
            row.position().map_or((1, 0), |position| (position.line() as usize, position.byte() as usize));
        let line =
            line + source.as_bytes()[start.min(source.len())..].iter().take_while(|&&byte| byte == b'\n').count();
        match with_hidden_rows(&reader, &row, delimiter) {
            Row::Cable(ends, rate) => sheet.add(*ends, rate, line),
            Row::NoCable => left_out += 1,
            Row::Unreadable(cause, ends) => sheet.add_unread(cause, ends, line),
        }
        if sheet.cabling.unread.len() > MAX_UNREAD_ROWS {
            break;
        }
    }
    let taken = if has_header { columns.describe(&titles) } else { columns.describe(&StringRecord::new()) };
    match &sheet.cabling.unread[..] {
        [first, rest @ ..] if sheet.cabling.cables.is_empty() || rest.len() >= MAX_UNREAD_ROWS => {
            return Err(Mistake::at(first.line, format!("{}. Its columns were taken as {taken}", first.cause)));
        }
        [] if sheet.cabling.cables.is_empty() => {
            return Err(Mistake {
                line: None,
                cause: format!("no links were found below its header, whose columns were taken as {taken}"),
            });
        }
        _ => {}
    }
    let left_out =
        if left_out > 0 { format!("; {} with no cable left out", counted(left_out, "row")) } else { String::new() };
    Ok(Cabling {
        reading: Some(format!("columns {taken}{left_out}")),
        adapters: options.adapters.clone(),
        ..sheet.cabling
    })
}

fn is_a_cable(reader: &RowReader, row: &StringRecord) -> bool {
    matches!(reader.read(row), Row::Cable(ends, _) if ends.iter().any(|end| end.port != StatedPort::Unstated))
}

/// A quote that is not closed takes the next rows into one cell, and another delimiter does that to a row's cells.
fn with_hidden_rows(reader: &RowReader, row: &StringRecord, delimiter: u8) -> Row {
    let is_a_row = |text: &str, delimiter: u8| {
        text.as_bytes().contains(&delimiter)
            && is_a_cable(
                reader,
                &text.split(char::from(delimiter)).filter(|cell| delimiter != b' ' || !cell.is_empty()).collect(),
            )
    };
    let has_rows = row.iter().any(|cell| cell.contains('\n') && cell.lines().any(|line| is_a_row(line, delimiter)));
    const OPEN_QUOTE: &str = "a quote that opens here takes in the rows below; close it, or remove it";
    match reader.read(row) {
        Row::Cable(ends, _) if has_rows => Row::Unreadable(OPEN_QUOTE.to_owned(), (*ends).into()),
        _ if has_rows => Row::Unreadable(OPEN_QUOTE.to_owned(), Vec::new()),
        Row::NoCable if row.iter().any(|cell| DELIMITERS.iter().chain(b" ").any(|&other| is_a_row(cell, other))) => {
            Row::Unreadable(
                format!("its cells are not separated by {:?}, as the header's are", char::from(delimiter)),
                Vec::new(),
            )
        }
        read => read,
    }
}

#[derive(Default)]
struct Sheet {
    cabling: Cabling,
    places: HashMap<String, usize>,
    /// What is in each port, and the place of that cable.
    peers: HashMap<StatedEnd, (StatedEnd, usize)>,
}

impl Sheet {
    fn add(&mut self, ends: [RowEnd; 2], rate: StatedRate, line: usize) {
        let stated = ends.each_ref().map(|end| self.stated_end(end));
        let conflict = |(end, peer): (StatedEnd, StatedEnd)| {
            let &(_, cable) =
                self.peers.get(&end).filter(|&&(known, _)| known != peer && end.1 != StatedPort::Unstated)?;
            let earlier = self.cabling.cables[cable].line;
            Some(format!("{}/{} has another cable on line {earlier}", self.cabling.devices[end.0].naming.shown, end.1))
        };
        let both_ways = [(stated[0], stated[1]), (stated[1], stated[0])];
        let same_port = (stated[0] == stated[1]).then(|| "both ends are the same port".to_owned());
        if let Some(cause) = same_port.or_else(|| both_ways.into_iter().find_map(conflict)) {
            return self.add_unread(cause, ends.into(), line);
        }
        // Some sheets list each cable from both of its ends.
        let same = |(end, peer): (StatedEnd, StatedEnd)| {
            self.peers.get(&end).filter(|(known, _)| *known == peer).map(|&(_, cable)| cable)
        };
        if let Some(cable) = same(both_ways[1]).and(same(both_ways[0])) {
            let earlier = &mut self.cabling.cables[cable];
            let Some(both) = earlier.rate.and(rate) else {
                let cause = format!("the same cable has the rate {} on line {}", earlier.rate, earlier.line);
                return self.add_unread(cause, ends.into(), line);
            };
            earlier.rate = both;
            return;
        }
        self.peers.extend(both_ways.map(|(end, peer)| (end, (peer, self.cabling.cables.len()))));
        let locations =
            Some(ends.map(|end| end.location)).filter(|locations| *locations != <[_; 2]>::default()).map(Box::new);
        self.cabling.cables.push(Cable { ends: stated, rate, locations, line });
    }

    fn add_unread(&mut self, cause: String, ends: Vec<RowEnd>, line: usize) {
        for end in ends {
            let stated = self.stated_end(&end);
            self.cabling.ends_of_unread.push(stated);
        }
        self.cabling.unread.push(UnreadRow { line, cause, is_of_plan: true });
    }

    fn stated_end(&mut self, RowEnd { name, guid, port, .. }: &RowEnd) -> StatedEnd {
        let devices = &mut self.cabling.devices;
        let place =
            self.places.entry(guid.map_or_else(|| name.to_lowercase(), |guid| guid.to_string())).or_insert_with(|| {
                devices.push(Device {
                    guids: guid.iter().copied().collect(),
                    naming: Naming::bare(name.clone()),
                    node: None,
                });
                devices.len() - 1
            });
        (*place, *port)
    }
}
