//! Times as users type them.

use std::time::Duration;

use ibscope_common::settings::duration_in;
use jiff::civil::{Date, DateTime, Time};
use jiff::{Timestamp, ToSpan, ZonedDateTime};

/// Reads `2h` (that long ago), `02:47` (the last time that it was), a date, or RFC 3339.
/// What has no offset is in the time zone of `now`.
pub fn parse(typed: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let in_zone = |time: DateTime| Some(time.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp());
    let ago = || now.timestamp().checked_sub(humantime::parse_duration(typed).ok()?).ok();
    let dated = || in_zone(typed.parse::<DateTime>().or_else(|_| typed.parse::<Date>().map(DateTime::from)).ok()?);
    let of_day = || {
        let padded = if typed.find(':')? == 1 { format!("0{typed}") } else { typed.to_owned() };
        let today = now.date().to_datetime(padded.parse::<Time>().ok()?);
        in_zone(today).filter(|&time| time <= now.timestamp()).or_else(|| in_zone(today.checked_sub(1.day()).ok()?))
    };
    let parsed = typed.parse().ok().or_else(ago).or_else(dated).or_else(of_day);
    parsed.ok_or_else(|| format!("{typed:?} is not a time; write 2h, 02:47, 2026-03-01 or 2026-03-01T02:47:00Z"))
}

pub fn parse_local(typed: &str) -> Result<Timestamp, String> {
    parse(typed, &ZonedDateTime::now())
}

pub fn parse_step(typed: &str) -> Result<Duration, String> {
    duration_in(typed, Duration::from_millis(100)..=Duration::from_secs(366 * 86_400))
}

/// In the local time zone, to the second.
pub fn show(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read_in_the_local_zone() {
        let now: ZonedDateTime = "2026-03-02T03:00:00+01:00[+01:00]".parse().unwrap();
        for (typed, meant) in [
            ("2h", "2026-03-02T00:00:00Z"),
            ("2:47", "2026-03-02T01:47:00Z"),
            ("23:15:10", "2026-03-01T22:15:10Z"),
            ("2026-02-27", "2026-02-26T23:00:00Z"),
            ("2026-02-27 12:30", "2026-02-27T11:30:00Z"),
            ("2026-02-27T12:30:00-05:00", "2026-02-27T17:30:00Z"),
        ] {
            assert_eq!(parse(typed, &now).unwrap().to_string(), meant);
        }
        for typed in ["", "10", "25:00", "01/02/2026", "99999999y"] {
            assert!(parse(typed, &now).is_err(), "{typed}");
        }
    }
}
