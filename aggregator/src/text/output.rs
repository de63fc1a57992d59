//! Text, JSON and CSV on standard output.

use std::io;
use std::io::Write;

use ibscope_core::model::{Caveat, End};
use serde::Serialize;

use crate::api::caveats::bar_all_clear;
use crate::api::client::Client;
use crate::text::cells;

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
}

impl Format {
    pub fn is_text(&self) -> bool {
        !self.json && !self.csv
    }
}

/// Unlike `print!`, this does not panic when the reader has gone away.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

/// For people, but not part of the answer.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Shows what would be done, and fails unless the user agrees.
pub fn confirm(changes: &str) -> anyhow::Result<()> {
    write!(io::stderr(), "{changes}Go on? [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    anyhow::ensure!(
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "nothing was changed; answer y, or give --yes"
    );
    Ok(())
}

/// Says whether the answers are simulated, and what they do not cover. Returns whether that bars an all-clear.
pub fn note_caveats(client: &Client) -> bool {
    let caveats = caveats_of(client);
    caveats.iter().for_each(|caveat| note(&format!("{}.", caveat.text)));
    bar_all_clear(&caveats)
}

pub fn caveats_of(client: &Client) -> Vec<Caveat> {
    if client.is_simulated() {
        note("This is the demo: its fabric is simulated.");
    }
    client.take_caveats()
}

/// For a command that gives a verdict: what bars an all-clear is part of a text answer, and stands before it.
pub fn before_verdict(caveats: &[Caveat], is_text: bool) -> io::Result<bool> {
    for caveat in caveats {
        if is_text && caveat.bars_all_clear {
            print(&format!("{}.\n", caveat.text))?;
        } else {
            note(&format!("{}.", caveat.text));
        }
    }
    Ok(bar_all_clear(caveats))
}

pub fn json(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub fn csv(heading: &str, rows: impl IntoIterator<Item = Vec<String>>) -> anyhow::Result<String> {
    csv_rows([headings(heading)].into_iter().chain(rows))
}

pub const END_HEADINGS: &str = "a_name a_guid a_port b_name b_guid b_port";

/// Of the first two, and empty for one that is missing.
pub fn end_cells(ends: &[End]) -> Vec<String> {
    let of = |end: &End| cells([&end.name, &end.guid, &end.port]);
    (0..2).flat_map(|at| ends.get(at).map_or(vec![String::new(); 3], of)).collect()
}

/// A cell that a spreadsheet would run as a formula gets an apostrophe before it.
pub fn csv_rows(rows: impl IntoIterator<Item = Vec<String>>) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        let defuse = |cell: String| {
            if cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_negative_number(&cell) {
                format!("'{cell}")
            } else {
                cell
            }
        };
        writer.write_record(row.into_iter().map(defuse))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn is_negative_number(cell: &str) -> bool {
    cell.starts_with('-') && cell.parse::<f64>().is_ok_and(f64::is_finite)
}

pub fn headings(names: &str) -> Vec<String> {
    names.split(' ').map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_start_a_formula_or_leave_its_cell() {
        assert_eq!(csv_rows([cells([&"=1+1", &" @x", &"a,\"b\"", &7])]).unwrap(), "'=1+1,' @x,\"a,\"\"b\"\"\",7\n");
    }
}
