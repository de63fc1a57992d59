//! The sections of a `db_csv` file, each a table with one row of titles.
//!
//! The file holds the subnet's keys, so no message quotes a cell.

use std::borrow::Cow;
use std::collections::HashMap;

use ibscope_common::text::{self, Mistake};
use ibscope_common::{Guid, PortId};

/// Real ones have some hundred.
const MAX_COLUMNS: usize = 4_096;

pub struct Section<'a> {
    name: &'static str,
    start: usize,
    /// By their letters and digits, in lower case.
    columns: HashMap<String, usize>,
    width: usize,
    lines: Vec<(usize, &'a str)>,
}

/// A spreadsheet pads each line with empty cells, and may quote any.
fn marker<'a>(line: &'a str, prefix: &str) -> Option<&'a str> {
    let bare =
        line.trim_start_matches(['"', '\u{feff}']).strip_prefix(prefix)?.trim_end_matches([',', ';', '"', ' ', '\t']);
    bare.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_').then_some(bare)
}

pub fn has_sections(source: &str) -> bool {
    text::numbered_lines(source).any(|(_, line)| {
        marker(line, "START_").is_some_and(|name| ["RUN_INFO", "NODES", "PORTS", "SM_INFO"].contains(&name))
    })
}

fn key_of(title: &str) -> String {
    title.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// Those that are `wanted`. The others are not even split, since some have stray quotes.
pub fn read<'a>(source: &'a str, wanted: &[&'static str]) -> Result<HashMap<&'static str, Section<'a>>, Mistake> {
    let (mut sections, mut lines) = (HashMap::new(), text::numbered_lines(source));
    while let Some((start, line)) = lines.next() {
        let Some(name) = marker(line, "START_") else { continue };
        let known = wanted.iter().copied().find(|&known| known == name);
        let mut body = Vec::new();
        loop {
            match lines.next().filter(|(_, line)| marker(line, "START_").is_none()) {
                Some((_, line)) if marker(line, "END_") == Some(name) => break,
                Some(line) if known.is_some() && line.1.contains(|letter| !", \t".contains(letter)) => body.push(line),
                Some(_) => {}
                None => {
                    return Err(Mistake::at(start, "the section that starts here has no end: is the file cut short?"));
                }
            }
        }
        let (Some(name), [(_, titles), rows @ ..]) = (known, &body[..]) else { continue };
        let titles = cells(titles.trim_end_matches(','));
        if titles.len() < 2 || titles.len() > MAX_COLUMNS {
            return Err(Mistake::at(
                start,
                format!(
                    "{name} must have 2 to {MAX_COLUMNS} columns with commas between them: give the file as ibdiagnet wrote it"
                ),
            ));
        }
        let columns = titles.iter().enumerate().map(|(place, title)| (key_of(title), place)).collect();
        if sections.insert(name, Section { name, start, columns, width: titles.len(), lines: rows.to_vec() }).is_some()
        {
            return Err(Mistake::at(start, format!("this is a second {name} section: give one dump at a time")));
        }
    }
    Ok(sections)
}

/// ibdiagnet does not escape a quote inside a cell, so only one before a comma ends it.
fn cells(mut line: &str) -> Vec<Cow<'_, str>> {
    let mut cells = Vec::new();
    while cells.len() <= MAX_COLUMNS {
        let (cell, rest) = match line.trim_start().strip_prefix('"') {
            Some(quoted) => quoted
                .split_once("\",")
                .map_or((quoted.strip_suffix('"').unwrap_or(quoted), None), |(cell, rest)| (cell, Some(rest))),
            None => line.split_once(',').map_or((line, None), |(cell, rest)| (cell, Some(rest))),
        };
        cells.push(cell.trim().into());
        let Some(rest) = rest else { break };
        line = rest;
    }
    cells
}

impl Section<'_> {
    pub fn column(&self, title: &str) -> Option<usize> {
        self.columns.get(&key_of(title)).copied()
    }

    pub fn require(&self, titles: &[&str]) -> Result<(), Mistake> {
        let missing = titles.iter().find(|title| self.column(title).is_none());
        missing.map_or(Ok(()), |title| Err(Mistake::at(self.start, format!("{} has no column {title}", self.name))))
    }

    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>, Mistake>> {
        self.lines.iter().map(|&(line, text)| {
            let mut cells = cells(text);
            while cells.len() > self.width && cells.last().is_some_and(|cell| cell.is_empty()) {
                cells.pop();
            }
            // Whoever has root on a node can put quotes and commas in its description.
            if cells.len() > self.width && self.column("NodeDesc") == Some(0) {
                let description = cells.drain(..=cells.len() - self.width).collect::<Vec<_>>().join(",");
                cells.insert(0, description.into());
            }
            if cells.len() < self.width {
                return Err(Mistake::at(
                    line,
                    format!("it has {} cells, and {} has {} columns", cells.len(), self.name, self.width),
                ));
            }
            Ok(Row { section: self, line, cells })
        })
    }
}

pub struct Row<'a> {
    section: &'a Section<'a>,
    pub line: usize,
    cells: Vec<Cow<'a, str>>,
}

impl Row<'_> {
    fn cell(&self, column: usize) -> Option<&str> {
        let is_absent = |cell: &str| ["", "N/A", "NA", "ERR", "-1"].iter().any(|word| cell.eq_ignore_ascii_case(word));
        self.cells.get(column).map(AsRef::as_ref).filter(|cell| !is_absent(cell))
    }

    pub fn text(&self, title: &str) -> Option<&str> {
        self.cell(self.section.column(title)?)
    }

    pub fn number_in<T: TryFrom<u64>>(&self, column: usize) -> Result<Option<T>, Mistake> {
        let Some(cell) = self.cell(column) else { return Ok(None) };
        let number = cell
            .strip_prefix("0x")
            .or(cell.strip_prefix("0X"))
            .map_or_else(|| cell.parse(), |hex| u64::from_str_radix(hex, 16));
        let cause = || {
            format!(
                "cell {} is not a whole number that fits its column: give the file as ibdiagnet wrote it",
                column + 1
            )
        };
        number.ok().and_then(|number| T::try_from(number).ok()).map(Some).ok_or_else(|| Mistake::at(self.line, cause()))
    }

    pub fn number<T: TryFrom<u64>>(&self, title: &str) -> Result<Option<T>, Mistake> {
        self.section.column(title).map_or(Ok(None), |column| self.number_in(column))
    }

    pub fn required<T: TryFrom<u64>>(&self, title: &str) -> Result<T, Mistake> {
        self.number(title)?
            .ok_or_else(|| Mistake::at(self.line, format!("this row of {} has no {title}", self.section.name)))
    }

    /// The number at the start of a cell such as `58C` or `2.5 m`.
    pub fn quantity(&self, title: &str) -> Option<f64> {
        self.text(title)?
            .trim_end_matches(|letter: char| !letter.is_ascii_digit())
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    }

    pub fn node(&self) -> Result<Guid, Mistake> {
        self.required("NodeGuid").map(Guid)
    }

    pub fn port(&self) -> Result<PortId, Mistake> {
        let number = self.number("PortNumber")?.map_or_else(|| self.required("PortNum"), Ok)?;
        Ok(PortId::new(self.node()?, number))
    }
}
