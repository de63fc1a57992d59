//! One `[[remote_write]]` table of the settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use ibscope_common::settings::duration_in;
use ibscope_common::settings_through;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

use crate::net::outbound;

const MAX_RECEIVERS: usize = 8;
const REQUIRED_HEADERS: [(&str, &str); 3] = [
    ("content-encoding", "snappy"),
    ("content-type", "application/x-protobuf"),
    ("x-prometheus-remote-write-version", "0.1.0"),
];

settings_through! {
    timeout: Duration = |typed| duration_in(typed, Duration::from_millis(100)..=Duration::from_secs(300));
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Table")]
pub struct Receiver {
    pub name: String,
    pub url: Url,
    /// `fabric` among them.
    pub labels: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub token_file: Option<PathBuf>,
    pub timeout: Duration,
}

/// `ibscope.toml` explains each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    url: String,
    fabric: String,
    name: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    token_file: Option<PathBuf>,
    #[serde(with = "timeout", default = "usual_timeout")]
    timeout: Duration,
}

fn usual_timeout() -> Duration {
    Duration::from_secs(30)
}

impl TryFrom<Table> for Receiver {
    type Error = String;

    fn try_from(Table { url, fabric, name, mut labels, headers, token_file, timeout }: Table) -> Result<Self, String> {
        let is_word = |text: &str, more: char| {
            (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == more)
        };
        let name = name.unwrap_or_else(|| fabric.clone());
        if !is_word(&name, '-') || fabric.is_empty() {
            return Err("`fabric`, or `name` if there is one, must be 1 to 64 letters, digits, '-' and '_'".to_owned());
        }
        let is_label = |label: &str| is_word(label, '_') && label.starts_with(|c: char| c.is_ascii_alphabetic());
        if let Some(label) = labels.keys().find(|label| !is_label(label)) {
            return Err(format!("{label:?} is not a label's name, which is a letter and then letters, digits and '_'"));
        }
        labels.insert("fabric".to_owned(), fabric);
        let mut all = HeaderMap::new();
        for (name, value) in headers.iter().map(|(name, value)| (&name[..], &value[..])).chain(REQUIRED_HEADERS) {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or_else(|| format!("the header {name:?} cannot be sent as it is"))?;
            all.insert(name, value);
        }
        let url = outbound::url(&url).map_err(|mistake| format!("`url` {mistake}"))?;
        Ok(Self { name, url, labels, headers: all, token_file, timeout })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<Receiver>")]
pub struct Receivers(pub(super) Vec<Receiver>);

impl TryFrom<Vec<Receiver>> for Receivers {
    type Error = String;

    fn try_from(all: Vec<Receiver>) -> Result<Self, String> {
        if all.len() > MAX_RECEIVERS {
            return Err(format!("there are more than the limit of {MAX_RECEIVERS} receivers"));
        }
        match all.iter().enumerate().find(|(at, one)| all[..*at].iter().any(|other| other.name == one.name)) {
            Some((_, twin)) => Err(format!("two receivers are called {:?}; give each its own `name`", twin.name)),
            None => Ok(Self(all)),
        }
    }
}
