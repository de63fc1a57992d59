//! A series of values as one line of bars.

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
pub const GAP: char = '·';
/// More steps than this share the bars.
const MAX_BARS: usize = 72;

/// `bar` draws the largest of the values that share a place.
pub fn sparkline(values: &[Option<f64>], bar: impl Fn(f64) -> char) -> String {
    let places = values.chunks(values.len().div_ceil(MAX_BARS).max(1));
    places.map(|place| place.iter().flatten().copied().reduce(f64::max).map_or(GAP, &bar)).collect()
}

/// Only nothing at all gets the lowest bar.
pub fn bar_of(share: f64) -> char {
    BARS[((share * 7.0).ceil() as usize).min(7)]
}
