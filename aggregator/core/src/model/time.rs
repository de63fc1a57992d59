//! Times as users type them.

use std::time::Duration;

use ibscope_common::settings::duration_in;
use jiff::civil::{Date, DateTime, Time};
use jiff::{Timestamp, ToSpan, ZonedDateTime};

/// Which way to look from now for a time that does not say, such as `2h`, `02:47` or `monday`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Back,
    Ahead,
}

/// Reads `2h` (that long ago), `02:47` (the last time that it was), `yesterday 22:00`, a date, or RFC 3339.
/// What has no offset is in the time zone of `now`.
pub fn parse(typed: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    read(typed, now, Direction::Back).ok_or_else(|| {
        format!("{typed:?} is not a time; write 2h, 02:47, \"yesterday 22:00\", 2026-03-01 or 2026-03-01T02:47:00Z")
    })
}

/// The same, but `2h` is that long after `start`, and `02:47` the next time that it will be.
pub fn parse_ahead(typed: &str, now: &ZonedDateTime, start: Timestamp) -> Result<Timestamp, String> {
    let names_its_day = |word: &str| RELATIVE_DAYS.iter().any(|(name, _)| word.eq_ignore_ascii_case(name));
    let from = if typed.split_whitespace().any(names_its_day) {
        now.clone()
    } else {
        start.to_zoned_datetime(now.time_zone().clone())
    };
    read(typed, &from, Direction::Ahead).ok_or_else(|| {
        format!("{typed:?} is not a time; write 22:00, \"tomorrow 06:00\", \"saturday 08:00\" or \"2026-03-01 08:00\"")
    })
}

/// The same for a start. A time of day that passed within the last hour means that one, and not tomorrow's.
pub fn parse_start(typed: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let (next, hour) = (parse_ahead(typed, now, now.timestamp())?, jiff::SignedDuration::from_hours(1));
    let recent = parse_ahead(typed, now, now.timestamp().checked_sub(hour).unwrap_or(now.timestamp()))?;
    // A length of time, such as `30m`, moves by just that hour.
    Ok(if next.duration_since(recent) > hour { recent } else { next })
}

pub fn parse_local(typed: &str) -> Result<Timestamp, String> {
    parse(typed, &ZonedDateTime::now())
}

const RELATIVE_DAYS: [(&str, i64); 3] = [("yesterday", -1), ("today", 0), ("tomorrow", 1)];
const MONTH_LAYOUTS: [&str; 5] = ["%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];

fn read(typed: &str, now: &ZonedDateTime, direction: Direction) -> Option<Timestamp> {
    if let Ok(time) = typed.trim().parse() {
        return Some(time);
    }
    let words: Vec<&str> =
        typed.split([' ', ',']).filter(|word| !word.is_empty() && !word.eq_ignore_ascii_case("at")).collect();
    let is = |word: Option<&&str>, name: &str| word.is_some_and(|word| word.eq_ignore_ascii_case(name));
    if words.len() == 1 && is(words.first(), "now") {
        return Some(now.timestamp());
    }
    let (direction, words) = if is(words.last(), "ago") {
        (Direction::Back, &words[..words.len() - 1])
    } else if is(words.first(), "last") {
        (Direction::Back, &words[1..])
    } else if is(words.first(), "in") || is(words.first(), "next") {
        (Direction::Ahead, &words[1..])
    } else {
        (direction, &words[..])
    };
    if let Ok(span) = humantime::parse_duration(&words.join(" ")) {
        return if direction == Direction::Back {
            now.timestamp().checked_sub(span)
        } else {
            now.timestamp().checked_add(span)
        }
        .ok();
    }
    on_calendar(words, now, direction).or_else(|| with_zone(words, now, direction))
}

/// A time that ends with its zone, as it is shown.
fn with_zone(words: &[&str], now: &ZonedDateTime, direction: Direction) -> Option<Timestamp> {
    let (zone, words) = words.split_last()?;
    let offset = if ["utc", "gmt", "z"].contains(&zone.to_lowercase().as_str()) { "Z" } else { zone };
    if let Ok(midnight) = format!("1970-01-01T00:00:00{offset}").parse::<Timestamp>() {
        let fixed = jiff::tz::Offset::from_seconds((-midnight.as_second()).try_into().ok()?).ok()?;
        return on_calendar(words, &now.timestamp().to_zoned_datetime(jiff::tz::TimeZone::fixed(fixed)), direction);
    }
    // An hour comes twice when summer time ends, and the zone's name tells which is meant.
    let (first, local) =
        (on_calendar(words, now, direction)?, |time: Timestamp| time.to_zoned_datetime(now.time_zone().clone()));
    let is_it = |&time: &Timestamp| {
        local(time).time() == local(first).time() && local(time).strftime("%Z").to_string().eq_ignore_ascii_case(zone)
    };
    [first, first.checked_add(Duration::from_secs(3_600)).ok()?].into_iter().find(is_it)
}

/// A day, a time of day, or both in either order.
fn on_calendar(words: &[&str], now: &ZonedDateTime, direction: Direction) -> Option<Timestamp> {
    let in_zone = |time: DateTime| Some(time.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp());
    if words.is_empty() || words.len() > 6 {
        return None;
    }
    if let [only] = words
        && let Ok(time) = only.parse::<DateTime>()
    {
        return in_zone(time);
    }
    let splits = (0..=words.len()).map(|at| words.split_at(at)).flat_map(|(one, other)| [(one, other), (other, one)]);
    splits.into_iter().find_map(|(day, time)| {
        let (day, time) = (day.join(" ").to_lowercase(), time_of_day(&time.concat().to_lowercase())?);
        let after_days = |days: i64| now.date().checked_add(days.days()).ok();
        let relative = RELATIVE_DAYS.iter().find(|(name, _)| *name == day).and_then(|&(_, days)| after_days(days));
        let dated = || {
            day.parse::<Date>().ok().filter(|_| !day.contains(' ')).or_else(|| {
                MONTH_LAYOUTS
                    .iter()
                    .filter(|_| day.split([' ', '/']).any(|part| part.len() == 4 && part.starts_with('2')))
                    .find_map(|layout| Date::strptime(layout, &day).ok())
            })
        };
        if let Some(date) = relative.or_else(dated) {
            return in_zone(date.to_datetime(time));
        }
        let step = if direction == Direction::Back { -1 } else { 1 };
        let is_named = |date: &Date| {
            day.is_empty() || (day.len() >= 3 && date.strftime("%A").to_string().to_lowercase().starts_with(&day))
        };
        let mut times = (0..=7)
            .filter_map(|days| after_days(days * step))
            .filter(is_named)
            .filter_map(|date| in_zone(date.to_datetime(time)));
        times.find(|&time| (time <= now.timestamp()) == (direction == Direction::Back))
    })
}

/// Nothing stands for midnight. A bare number is no time, since it may be a day or a duration.
fn time_of_day(typed: &str) -> Option<Time> {
    let (clock, half) = match typed {
        "" | "midnight" => ("0:00", None),
        "noon" => ("12:00", None),
        _ => [("am", 0), ("pm", 12)]
            .into_iter()
            .find_map(|(suffix, hours)| Some((typed.strip_suffix(suffix)?, Some(hours))))
            .unwrap_or((typed, None)),
    };
    let (hour, rest) = clock.split_once(':').or(half.map(|_| (clock, "00")))?;
    let hour: u8 = hour.parse().ok().filter(|hour| half.is_none() || (1..=12).contains(hour))?;
    // jiff would read an offset, and ignore it.
    let rest = Some(rest).filter(|rest| rest.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte)))?;
    format!("{:02}:{rest}", half.map_or(hour, |half| hour % 12 + half)).parse().ok()
}

pub fn parse_step(typed: &str) -> Result<Duration, String> {
    duration_in(typed, Duration::from_millis(100)..=Duration::from_secs(366 * 86_400))
}

/// In the local time zone, to the second, with the name of the zone.
pub fn show(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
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
            ("Yesterday 22:00", "2026-03-01T21:00:00Z"),
            ("10:30 pm yesterday", "2026-03-01T21:30:00Z"),
            ("yesterday at 12am", "2026-02-28T23:00:00Z"),
            ("today", "2026-03-01T23:00:00Z"),
            ("now", "2026-03-02T02:00:00Z"),
            ("2 hours ago", "2026-03-02T00:00:00Z"),
            ("last friday noon", "2026-02-27T11:00:00Z"),
            ("mon 04:00", "2026-02-23T03:00:00Z"),
            ("27 Feb 2026 12:30", "2026-02-27T11:30:00Z"),
            ("February 27, 2026", "2026-02-26T23:00:00Z"),
            ("2026/02/27 9:05", "2026-02-27T08:05:00Z"),
            ("2026-02-27 12:30:00 UTC", "2026-02-27T12:30:00Z"),
            ("2026-02-27 12:30:00 +0530", "2026-02-27T07:00:00Z"),
            ("01:30 utc", "2026-03-02T01:30:00Z"),
        ] {
            assert_eq!(parse(typed, &now).unwrap().to_string(), meant);
        }
        for typed in [
            "",
            "10",
            "25:00",
            "01/02/2026",
            "01/02/26",
            "13pm",
            "yesterday 22",
            "someday",
            "2026-02-27 12:30 PST",
            "99999999y",
        ] {
            assert!(parse(typed, &now).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_time_is_read_as_it_is_shown_even_in_the_hour_that_comes_twice() {
        let now =
            Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());
        let read = |zone| parse(&format!("2026-10-25 02:30:00 {zone}"), &now).unwrap().to_string();
        assert_eq!(["CEST", "CET"].map(read), ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"]);
        let time = Timestamp::from_second(1_800_000_000).unwrap();
        assert_eq!(parse_local(&show(time)), Ok(time));
    }

    #[test]
    fn a_start_that_has_only_just_passed_is_not_put_off_by_a_day() {
        let now: ZonedDateTime = "2026-03-02T00:30:00+00:00[UTC]".parse().unwrap();
        for (typed, meant) in [
            ("00:25", "03-02T00:25"),
            ("23:45", "03-01T23:45"),
            ("monday 00:00", "03-02T00:00"),
            ("23:00", "03-02T23:00"),
            ("tomorrow 00:10", "03-03T00:10"),
            ("30m", "03-02T01:00"),
        ] {
            assert_eq!(parse_start(typed, &now).unwrap().to_string(), format!("2026-{meant}:00Z"), "{typed}");
        }
    }

    #[test]
    fn the_end_of_a_window_is_looked_for_after_its_start() {
        let now: ZonedDateTime = "2026-03-02T03:00:00+00:00[UTC]".parse().unwrap();
        let start = parse_ahead("saturday 22:00", &now, now.timestamp()).unwrap();
        let read = |typed| parse_ahead(typed, &now, start).unwrap().to_string();
        assert_eq!(
            ["06:00", "2h", "tomorrow 06:00"].map(read),
            ["2026-03-08T06:00:00Z", "2026-03-08T00:00:00Z", "2026-03-03T06:00:00Z"]
        );
    }
}
