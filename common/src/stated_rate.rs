//! A rate as people and tools write it, which may leave out the width or the speed.

use std::fmt;
use std::str::FromStr;

use crate::rate::{Rate, Speed, Width};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StatedRate {
    pub width: Option<Width>,
    pub speed: Option<Speed>,
    /// Of all lanes, as it is sold: 56,000 for 4x FDR.
    megabits: Option<u64>,
}

/// What one lane is sold as, and its signalling rate, which iblinkinfo prints.
fn lane_megabits(speed: Speed) -> [u64; 2] {
    [
        [2_500, 2_500],
        [5_000, 5_000],
        [10_000, 10_000],
        [10_000, 10_312],
        [14_000, 14_062],
        [25_000, 25_781],
        [50_000, 53_125],
        [100_000, 106_250],
        [200_000, 212_500],
    ][speed as usize]
}

fn sold_as(rate: Rate) -> u64 {
    u64::from(rate.width.lanes()) * lane_megabits(rate.speed)[0]
}

impl From<Rate> for StatedRate {
    fn from(rate: Rate) -> Self {
        Self { width: Some(rate.width), speed: Some(rate.speed), megabits: None }
    }
}

impl StatedRate {
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Every rate that it may mean.
    fn meanings(self) -> impl Iterator<Item = Rate> {
        let all = Width::ALL.into_iter().flat_map(|width| Speed::ALL.map(|speed| Rate::new(width, speed)));
        all.filter(move |&rate| self.allows(rate))
    }

    pub fn allows(self, rate: Rate) -> bool {
        self.width.is_none_or(|width| width == rate.width)
            && self.speed.is_none_or(|speed| speed == rate.speed)
            && self.megabits.is_none_or(|megabits| megabits == sold_as(rate))
    }

    /// What both say. `None` if no rate fits both.
    pub fn and(self, other: Self) -> Option<Self> {
        let both = Self {
            width: self.width.or(other.width),
            speed: self.speed.or(other.speed),
            megabits: self.megabits.or(other.megabits),
        };
        self.meanings().any(|rate| other.allows(rate)).then_some(both)
    }

    /// The rate that it means for a link that would otherwise run at `usual`.
    pub fn completed_by(self, usual: Rate) -> Rate {
        let likeness = |rate: &Rate| {
            (rate.width == usual.width, rate.speed == usual.speed, rate.width == Width::X4, rate.speed != Speed::Fdr10)
        };
        self.meanings().max_by_key(likeness).unwrap_or(usual)
    }
}

impl fmt::Display for StatedRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self
            .megabits
            .filter(|_| self.width.is_none() || self.speed.is_none())
            .map(|megabits| format!("{} Gb/s", megabits as f64 / 1e3));
        let parts = [self.width.map(|width| width.to_string()), self.speed.map(|speed| speed.to_string()), total];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// Runs of letters, and numbers. An `x` that touches the name of a speed is a word of its own.
fn words(lower: &str) -> Vec<&str> {
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || b".,".contains(byte);
    let runs = lower.as_bytes().chunk_by(|one, next| {
        is_numeric(one) == is_numeric(next) && one.is_ascii_alphabetic() == next.is_ascii_alphabetic()
    });
    let mut words = Vec::new();
    for run in runs
        .filter_map(|run| str::from_utf8(run).ok())
        .map(|run| run.trim_matches([' ', '.', ',', '(', ')', '/', '-', '_', '\u{a0}']))
        .filter(|run| !run.is_empty())
    {
        let is_speed = |name: &&str| Speed::from_name(name).is_some();
        match (run.strip_prefix('x').filter(is_speed), run.strip_suffix('x').filter(is_speed)) {
            (Some(speed), _) => words.extend(["x", speed]),
            (_, Some(speed)) => words.extend([speed, "x"]),
            _ => words.push(run),
        }
    }
    words
}

fn number(word: &str) -> Option<f64> {
    let plain = if word.ends_with(",000") { word.replace(',', "") } else { word.replace(',', ".") };
    plain.parse().ok().filter(|_| word.starts_with(|c: char| c.is_ascii_digit()))
}

fn width(word: &str) -> Option<Width> {
    Width::ALL.into_iter().find(|width| number(word) == Some(width.lanes().into()))
}

fn megabits_in(unit: &str) -> Option<f64> {
    let scale = [("m", 1.0), ("g", 1e3), ("t", 1e6)]
        .into_iter()
        .find_map(|(prefix, scale)| Some((unit.strip_prefix(prefix)?, scale)));
    scale.filter(|(rest, _)| ["", "b", "bs", "bps", "bit", "bits", "ig"].contains(rest)).map(|(_, scale)| scale)
}

impl FromStr for StatedRate {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        const MAX_BYTES: usize = 64;
        let unknown = || {
            format!(
                "{:?} is not a rate such as HDR, 4xHDR, HDR100 or 200G",
                typed.chars().take(MAX_BYTES).collect::<String>()
            )
        };
        if typed.len() > MAX_BYTES {
            return Err(unknown());
        }
        // A spreadsheet may write megabits as 4.00E+05 or 400 000.
        let megabits = typed.replace(char::is_whitespace, "").parse::<f64>().ok().filter(|&figure| figure >= 2_500.0);
        let lower = megabits.map_or_else(|| typed.to_lowercase().replace('×', "x"), |figure| figure.to_string());
        let (words, nothing) = (words(&lower), Self::default());
        let (mut stated, mut rest) = (nothing, &words[..]);
        let total = |megabits: f64| Self { megabits: Some(megabits.round() as u64), ..nothing };
        let speed = |speed| Self { speed: Some(speed), ..nothing };
        while let [first, after @ ..] = rest {
            let next = after.first().copied().unwrap_or_default();
            let (part, used) = match (Speed::from_name(first), number(first), megabits_in(next)) {
                (Some(Speed::Fdr), ..) if ["10", "14"].contains(&next) => {
                    (speed(if next == "10" { Speed::Fdr10 } else { Speed::Fdr }), 2)
                }
                (Some(named), ..) => (speed(named), 1),
                _ if ["s", "sec", "ib", "infiniband", "lane", "lanes"].contains(first) => (nothing, 1),
                _ if *first == "x" => (Self { width: Some(width(next).ok_or_else(unknown)?), ..nothing }, 2),
                // After a width alone, a figure may be that of one lane.
                (_, Some(figure), Some(scale)) if stated.width.is_some() && stated.speed.is_none() => {
                    let megabits = (figure * scale) as u64;
                    let of_lane = Speed::ALL.into_iter().find(|&speed| lane_megabits(speed).contains(&megabits));
                    let of_all = stated
                        .and(total(figure * scale))
                        .filter(|_| !first.contains('.') && stated.width != Some(Width::X1));
                    match (of_lane, of_all) {
                        // 2x400G is also what a twin-port transceiver is sold as.
                        (lane, Some(_)) if lane.is_some() || stated.width == Some(Width::X2) => {
                            return Err(format!(
                                "{typed:?} may be the rate of each lane, of each port or of all; name the speed, as in 4xHDR"
                            ));
                        }
                        (Some(lane), None) => (speed(lane), 2),
                        _ => (total(figure * scale), 2),
                    }
                }
                (_, Some(figure), Some(scale)) => (total(figure * scale), 2),
                (_, Some(_), _) if width(first).is_some() => {
                    (Self { width: width(first), ..nothing }, 1 + usize::from(next == "x"))
                }
                (_, Some(figure), _) => (total(if figure < 2_500.0 { figure * 1e3 } else { figure }), 1),
                _ => return Err(unknown()),
            };
            stated = stated.and(part).ok_or_else(unknown)?;
            rest = &rest[used..];
        }
        // HDR100 is two lanes.
        if let [only] = stated.meanings().collect::<Vec<_>>()[..] {
            stated = only.into();
        }
        Some(stated).filter(|stated| !stated.is_empty()).ok_or_else(unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_means_its_rate() {
        for (meant, spellings) in [
            (
                "4x HDR",
                &[
                    "4xHDR",
                    "4X hdr",
                    "HDR 4x",
                    "HDRx4",
                    "4×HDR",
                    "HDR200",
                    "HDR (200G)",
                    "200 Gb/sec (4X HDR)",
                    "4X 53.125 Gbps",
                    "4x50G",
                    "IB HDR-200",
                ][..],
            ),
            (
                "200 Gb/s",
                &[
                    "200G",
                    "200 Gb/s",
                    "200Gbps",
                    "200",
                    "200000",
                    "200,000",
                    "200000.0",
                    "2.00E+05",
                    "200 000",
                    "200000 Mb/s",
                    "0.2T",
                ],
            ),
            ("2x HDR", &["HDR100", "2xHDR"]),
            ("2x NDR", &["NDR200"]),
            ("4x XDR", &["4xXDR", "XDR800"]),
            ("4x SDR", &["10 Gb/sec (4X)"]),
            ("4x QDR", &["4X 10.0 Gbps"]),
            ("4x FDR", &["56G", "FDR56", "4X 14.0625 Gbps"]),
            ("4x FDR10", &["40 Gb/sec (4X FDR10)"]),
            ("HDR", &["hdr", " HDR "]),
            ("4x", &["4x", "4", "x4", "4.0", "4 lanes"]),
        ] {
            for typed in spellings {
                assert_eq!(typed.parse::<StatedRate>().map(|rate| rate.to_string()).as_deref(), Ok(meant), "{typed}");
            }
        }
        for typed in ["", "fast", "3x", "HDR NDR", "EDR400", "201G", "4x100G", "400GbE", "1e999", "200G?"] {
            assert!(typed.parse::<StatedRate>().is_err(), "{typed}");
        }
    }

    #[test]
    fn what_is_left_out_comes_from_the_link() {
        let completed = |typed: &str| {
            typed.parse::<StatedRate>().unwrap().completed_by(Rate::new(Width::X4, Speed::Hdr)).to_string()
        };
        assert_eq!(["EDR", "2x", "100G", "400G"].map(completed), ["4x EDR", "2x HDR", "4x EDR", "4x NDR"]);
    }
}
