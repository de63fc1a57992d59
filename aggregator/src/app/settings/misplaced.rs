//! Telling where a key belongs that stands in the wrong table. The sample file shows each in its own.

use ibscope_common::counter::Counter;
use ibscope_common::text::Mistake;

/// The header of the table that each line is in, or nothing at the top, with the line's key.
fn keys<'a>(lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (&'a str, &'a str)> {
    lines.map(str::trim).scan("", |table, line| {
        let header = line.split('#').next().unwrap_or_default().trim_end();
        if header.starts_with('[') && header.ends_with(']') && !header.contains(['"', '\'', ',']) {
            *table = header;
        }
        Some((*table, line.split_once('=').map_or("", |(key, _)| key.trim())))
    })
}

fn place(table: &str) -> String {
    if table.is_empty() {
        "at the top of the file, before the first [table]".to_owned()
    } else {
        format!("under {table}")
    }
}

/// Any other mistake is returned as it is.
pub fn explain(mistake: Mistake, source: &str, sample: &str) -> Mistake {
    let on_its_line = mistake.line.and_then(|line| keys(source.lines()).nth(line - 1));
    let Some((table, key)) = on_its_line.filter(|(_, key)| !key.is_empty() && mistake.cause.contains(key)) else {
        return mistake;
    };
    let shown = keys(sample.lines().map(|line| line.trim_start_matches('#')));
    let mut homes: Vec<&str> = shown.filter(|&(_, known)| known == key).map(|(table, _)| table).collect();
    homes.extend(key.parse::<Counter>().map(|_| "[thresholds]"));
    homes.dedup();
    if homes.is_empty() || homes.contains(&table.replace(' ', "").as_str()) {
        return mistake;
    }
    let homes: Vec<String> = homes.into_iter().map(place).collect();
    let here = if table.is_empty() { "at the top of the file".to_owned() } else { place(table) };
    Mistake {
        cause: ibscope_common::text::printable(format!(
            "`{key}` stands {here}, but belongs {}; move it there",
            homes.join(", or ")
        )),
        ..mistake
    }
}
