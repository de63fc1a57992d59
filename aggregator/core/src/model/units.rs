//! Quantities as people read them.

use std::time::Duration;

/// Three significant digits and a decimal prefix, as in `1.25 G`, followed by `unit`.
pub fn scaled(mut value: f64, unit: &str) -> String {
    let mut prefixes = ["", "k", "M", "G", "T", "P", "E"].as_slice();
    while let (true, [_, rest @ ..]) = (value >= 999.5 && prefixes.len() > 1, prefixes) {
        value /= 1e3;
        prefixes = rest;
    }
    let decimals = if prefixes[0].is_empty() || value >= 99.95 { 0 } else { 1 + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}{unit}", prefixes[0]).trim_end().to_owned()
}

/// Rounded down, as in `3 min` and `2 h 5 min`.
pub fn rough_duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..3_600 => format!("{} min", seconds / 60),
        seconds @ ..36_000 if seconds % 3_600 >= 60 => format!("{} h {} min", seconds / 3_600, seconds % 3_600 / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// A count and its noun, as in `1 link` and `2 switches`.
pub fn counted<N: std::fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    let ending = if count == N::from(1) {
        ""
    } else if noun.ends_with("ch") {
        "es"
    } else {
        "s"
    };
    format!("{count} {noun}{ending}")
}

/// For sentences, which also go where `≥` cannot.
pub fn at_least(is_lower_bound: bool) -> &'static str {
    if is_lower_bound { "at least " } else { "" }
}

/// The word for a variant of an enum, as JSON has it.
pub fn word(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| Some(value.as_str()?.to_owned())).unwrap_or_default()
}

/// Names differ at their ends, and the port comes last, so the middle goes.
pub fn shorten(name: &str, width: usize) -> String {
    let (all, tail) = (name.chars().collect::<Vec<_>>(), width / 3);
    if all.len() <= width || width < 3 {
        return name.to_owned();
    }
    all[..width - tail - 1].iter().chain(&['…']).chain(&all[all.len() - tail..]).collect()
}

/// The first few, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    const SHOWN: usize = 8;
    let mut items = items.into_iter();
    let shown = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_three_digits() {
        let shown = [0.0, 999.0, 999.7, 12_345.0, 1.999e11, 1.8e19].map(|value| scaled(value, "B"));
        assert_eq!(shown, ["0 B", "999 B", "1.00 kB", "12.3 kB", "200 GB", "18.0 EB"]);
    }
}
