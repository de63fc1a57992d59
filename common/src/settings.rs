//! Reading the daemons' TOML settings.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

use crate::text::{self, FileError, FileKind, Mistake};

/// Reads the file that was `given`, else `standard` if it exists, else takes the defaults.
pub fn load<T: DeserializeOwned + Default>(given: Option<&Path>, standard: &Path) -> Result<T, FileError> {
    match given.or(standard.exists().then_some(standard)) {
        Some(path) => FileKind::Settings.parse(path, parse),
        None => Ok(T::default()),
    }
}

pub fn parse<T: DeserializeOwned>(source: &str) -> Result<T, Mistake> {
    toml::from_str(source).map_err(|error| {
        let before = error.span().and_then(|span| source.get(..span.start));
        Mistake {
            line: before.map(|before| before.matches('\n').count() + 1),
            cause: text::printable(suggest(error.message()).as_deref().unwrap_or(error.message())),
        }
    })
}

/// Rewrites serde's "unknown field `a`, expected one of `b`, `c`" to name only the nearest, and its "expected a sequence".
fn suggest(message: &str) -> Option<String> {
    match message.strip_suffix(", expected a sequence") {
        Some("invalid type: map") => {
            return Some("this table may be repeated, so it takes double brackets, as in [[notify]]".to_owned());
        }
        Some(found) if found.starts_with("invalid type") => {
            return Some("this setting is a list; write it in brackets, as in [\"a\", \"b\"]".to_owned());
        }
        _ => {}
    }
    let mut quoted = message.strip_prefix("unknown field ")?.split('`').skip(1).step_by(2);
    let typed = quoted.next()?;
    let nearest = text::nearest(typed, quoted)?;
    Some(format!("unknown setting `{typed}`; the nearest valid key is `{nearest}`"))
}

/// Parses a duration such as `10s` or `1h 30m` that must lie in `range`.
pub fn duration_in(typed: &str, range: RangeInclusive<Duration>) -> Result<Duration, String> {
    let duration = humantime::parse_duration(typed)
        .map_err(|_| format!("{typed:?} is not a duration; write a number and a unit, as in \"10s\" or \"5m\""))?;
    if range.contains(&duration) {
        return Ok(duration);
    }
    let [low, high] = [*range.start(), *range.end()].map(humantime::format_duration);
    Err(format!("{typed:?} is out of range: it must be from {low} to {high}"))
}

/// Parses a whole number that must lie in `range`.
pub fn number_in(typed: &str, range: RangeInclusive<u32>) -> Result<u32, String> {
    let number = typed.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("{typed} is not a whole number from {} to {}", range.start(), range.end()))
}

/// Deserializes a setting with the parser of its flag, so that both have the same limits and a
/// mistake in the file gets its line.
pub fn through<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(typed) => parse(&typed),
        other => parse(&other.to_string()),
    }
    .map_err(D::Error::custom)
}

/// Defines, for each parser of a flag, a module for `#[serde(with)]` that reads the setting with it.
#[macro_export]
macro_rules! settings_through {
    ($($module:ident: $kind:ty = $parse:expr;)*) => {$(
        mod $module {
            #[allow(unused_imports)]
            use super::*;

            pub fn parse(typed: &str) -> Result<$kind, String> {
                $parse(typed)
            }

            pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<$kind, D::Error> {
                $crate::settings::through(deserializer, parse)
            }
        }
    )*};
}

/// Replaces each named field of the settings with the flag of the same name, if that was given.
#[macro_export]
macro_rules! override_settings {
    ($settings:expr, $flags:expr, $($field:ident),*) => {$(
        if let Some(value) = $flags.$field.clone() {
            $settings.$field = value.into();
        }
    )*};
}

pub fn log_level(typed: &str) -> Result<crate::daemon::LevelFilter, String> {
    typed.parse().map_err(|_| format!("{typed:?} is not one of off, error, warn, info, debug and trace"))
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostAndPort {
    pub host: String,
    pub port: u16,
}

/// The address of an aggregator.
impl TryFrom<String> for HostAndPort {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        Self::parse(&typed, crate::wire::DEFAULT_PORT)
    }
}

impl HostAndPort {
    pub fn parse(typed: &str, default_port: u16) -> Result<Self, String> {
        let bare_address = typed.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok();
        let (host, port) = match typed.rsplit_once(':').filter(|_| !bare_address) {
            Some((host, port)) => (host, port.parse().ok().filter(|&port| port != 0)),
            None => (typed, Some(default_port)),
        };
        let host = host.trim_matches(['[', ']']);
        match port.filter(|_| quinn::rustls::pki_types::ServerName::try_from(host).is_ok()) {
            Some(port) => Ok(Self { host: host.to_owned(), port }),
            None => Err(format!("{typed:?} is not HOST or HOST:PORT, as in \"head:{default_port}\"")),
        }
    }
}

impl fmt::Display for HostAndPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// The settings that a sample file shows commented out, as in `#interval = "10s"`, switched on.
pub fn uncomment(sample: &str) -> String {
    let shown = sample.lines().filter(|line| !line.starts_with("# "));
    shown.map(|line| format!("{}\n", line.trim_start_matches('#'))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Sample {
        #[serde(deserialize_with = "interval")]
        interval: Duration,
        socket: String,
    }

    fn interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        through(deserializer, |typed| duration_in(typed, Duration::from_secs(1)..=Duration::from_secs(60)))
    }

    #[test]
    fn good_settings_are_read() {
        let sample: Sample = parse("interval = '5s'\r\nsocket = 'a'").unwrap();
        assert_eq!((sample.interval.as_secs(), sample.socket.as_str()), (5, "a"));
    }

    #[test]
    fn a_mistake_names_its_line_and_its_fix() {
        for (source, fix) in [
            ("socket = 'a'\nintervall = '5s'", "the nearest valid key is `interval`"),
            ("socket = 'a'\ninterval = 5", "write a number and a unit"),
            ("socket = 'a'\ninterval = '2h'", "from 1s to 1m"),
        ] {
            let mistake = parse::<Sample>(source).unwrap_err();
            assert_eq!(mistake.line, Some(2));
            assert!(mistake.cause.contains(fix), "{mistake:?}");
        }
    }

    #[test]
    fn an_aggregator_is_a_name_or_address_with_or_without_a_port() {
        let read = |typed: &str| HostAndPort::try_from(typed.to_owned()).ok().map(|found| found.to_string());
        assert_eq!(read("head").as_deref(), Some("head:7473"));
        assert_eq!(read("127.0.0.1:9").as_deref(), Some("127.0.0.1:9"));
        assert_eq!(read("::1").as_deref(), Some("[::1]:7473"));
        assert_eq!(read("[::1]:9").as_deref(), Some("[::1]:9"));
        assert_eq!(["head:", "head:99999", "quic://head:1", ""].map(read), [None, None, None, None]);
    }
}
