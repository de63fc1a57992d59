//! A request's query string, and what can go wrong with a request.

use std::fmt::Display;

use axum::Json;
use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use ibscope_common::codec::DecodeError;
use ibscope_common::settings::number_in;
use ibscope_core::alerts::SilenceError;
use ibscope_core::model::{Caveat, time};
use ibscope_core::monitor::{Monitor, Refusal, Reply};
use ibscope_core::topology::{Selection, SelectorError};
use ibscope_store::{DAY_MILLISECONDS, StoreError, Window};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::ErrorBody;
use super::caller::Caller;
use super::caveats::{self, Caveats};
use super::released_client::KnownKinds;
use crate::daemon::{Shared, Stopping};

pub type Answer = Result<Response, Failure>;

pub struct Failure(pub StatusCode, pub String);

pub fn bad_request(cause: impl ToString) -> Failure {
    Failure(StatusCode::BAD_REQUEST, cause.to_string())
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(ErrorBody { error: self.1 })).into_response()
    }
}

impl From<SelectorError> for Failure {
    fn from(error: SelectorError) -> Self {
        let is_unknown = matches!(error, SelectorError::NoMatch { .. } | SelectorError::NoPort(..));
        Self(if is_unknown { StatusCode::NOT_FOUND } else { StatusCode::BAD_REQUEST }, error.to_string())
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Selector(error) => error.into(),
            Refusal::Silence(error @ SilenceError::Unknown(_)) => Self(StatusCode::NOT_FOUND, error.to_string()),
            Refusal::Silence(error) => bad_request(error),
            Refusal::Job(..) => bad_request(refusal),
            Refusal::NotIsolated => Self(StatusCode::NOT_FOUND, refusal.to_string()),
            Refusal::Harmful(_)
            | Refusal::Following(_)
            | Refusal::Watching
            | Refusal::NoPartner
            | Refusal::PartnerIsWell(_)
            | Refusal::NotPrimary => Self(StatusCode::CONFLICT, refusal.to_string()),
            Refusal::Busy | Refusal::NotStored | Refusal::NoMaster => {
                Self(StatusCode::SERVICE_UNAVAILABLE, refusal.to_string())
            }
        }
    }
}

/// A reply that is not of the kind that the request gets.
impl From<Reply> for Failure {
    fn from(reply: Reply) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, format!("the monitor gave an unexpected reply: {reply:?}"))
    }
}

impl From<Stopping> for Failure {
    fn from(error: Stopping) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl From<DecodeError> for Failure {
    fn from(error: DecodeError) -> Self {
        Self(
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("the store is damaged: {error}. Check it with: ibscope store verify"),
        )
    }
}

#[derive(Clone, Default)]
pub struct Parameters {
    pub pairs: Vec<(String, String)>,
    pub caller: Caller,
    pub known_kinds: KnownKinds,
    pub body: Bytes,
    /// On the aggregator's clock, for times such as "2h".
    pub now: Option<Timestamp>,
    pub caveats: Caveats,
}

impl Parameters {
    pub fn of(uri: &Uri, now: Timestamp) -> Result<Self, Failure> {
        let pairs = serde_urlencoded::from_str(uri.query().unwrap_or_default()).map_err(bad_request)?;
        Ok(Self { pairs, now: Some(now), ..Self::default() })
    }

    /// With `value` in place of any that `name` had.
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.pairs.retain(|(key, _)| key != name);
        self.pairs.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn all(&self, name: &str) -> Vec<String> {
        self.pairs.iter().filter(|(key, _)| key == name).map(|(_, value)| value.clone()).collect()
    }

    /// Who asks, by name.
    pub fn user(&self) -> String {
        self.caller.name(self.all("sudo_user").first())
    }

    pub fn limit(&self, usual: u32, most: u32) -> Result<usize, Failure> {
        Ok(self.one("limit", |typed| number_in(typed, 0..=most))?.unwrap_or(usual) as usize)
    }

    pub fn each<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>, Failure> {
        let parsed: Result<_, E> = self.all(name).iter().map(|value| parse(value)).collect();
        parsed.map_err(|error| Failure(StatusCode::BAD_REQUEST, format!("{name}: {error}")))
    }

    pub fn one<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>, Failure> {
        Ok(self.each(name, parse)?.pop())
    }

    pub fn flag(&self, name: &str) -> Result<bool, Failure> {
        Ok(self.one(name, str::parse)?.unwrap_or(false))
    }

    /// At least one, where none would mean the whole fabric.
    pub fn selectors(&self, name: &str) -> Result<Vec<String>, Failure> {
        Some(self.all(name)).filter(|all| !all.is_empty()).ok_or_else(|| bad_request(format!("`{name}` is missing")))
    }

    /// What `select` matches. What of it matches nothing becomes a caveat.
    pub fn selection(&self, monitor: &Monitor) -> Result<Selection, Failure> {
        let (selection, unmatched) = monitor.select_with_unmatched(&self.all("select"))?;
        self.caveats.add(caveats::of_unmatched(unmatched));
        Ok(selection)
    }

    /// Says how old the answer is, if it is not current. That bars no verdict on the past.
    pub fn note_staleness(&self, shared: &Shared) {
        let stale = shared.monitor().staleness(shared.clock.now());
        let is_of_the_past = self.past_end().is_some() || !self.all("at").is_empty();
        self.caveats.add(stale.map(|stale| Caveat { bars_all_clear: !is_of_the_past, ..stale }));
    }

    fn now(&self) -> Timestamp {
        self.now.unwrap_or_else(Timestamp::now)
    }

    pub fn time(&self, name: &str) -> Result<Option<Timestamp>, Failure> {
        self.one(name, |typed| time::parse(typed, &self.now().to_zoned_datetime(TimeZone::system())))
    }

    /// `until`, if it has passed.
    pub fn past_end(&self) -> Option<Timestamp> {
        self.time("until").ok()?.filter(|&until| until < self.now())
    }

    /// The same as `window`, with a caveat for each part of it that was not observed.
    pub fn observed_window(&self, shared: &Shared, monitor: &Monitor) -> Result<Option<Window>, Failure> {
        let window = self.window()?;
        if let Some(window) = window {
            self.caveats
                .add(caveats::of_window(shared, monitor, window).into_iter().chain(caveats::of_damage(monitor)));
        }
        Ok(window)
    }

    /// `None` if neither `since` nor `until` is given. With no `until` it ends a few whole days from now: what
    /// a wrong clock has dated later than that belongs to no such window.
    pub fn window(&self) -> Result<Option<Window>, Failure> {
        let (since, until) = (self.time("since")?, self.time("until")?);
        let horizon = Timestamp::from_millisecond(
            (self.now().as_millisecond().div_euclid(DAY_MILLISECONDS) + 3) * DAY_MILLISECONDS,
        )
        .ok();
        if let Some((since, until)) = since.zip(until).filter(|(since, until)| since >= until) {
            let cause = format!("since ({}) is not before until ({})", time::show(since), time::show(until));
            return Err(Failure(StatusCode::BAD_REQUEST, cause));
        }
        Ok(since.or(until).map(|_| Window::new(since, until.or(horizon))))
    }
}
