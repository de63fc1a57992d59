//! A request's query string, and what can go wrong with a request.

use std::fmt::Display;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::ErrorBody;
use crate::engine::Stopping;
use crate::selector::SelectorError;
use crate::store::{StoreError, Window};
use crate::time;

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
        let is_unknown = matches!(error, SelectorError::NoMatch { .. });
        Self(if is_unknown { StatusCode::NOT_FOUND } else { StatusCode::BAD_REQUEST }, error.to_string())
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

/// Each is taken once, so that what is left over is known to be a mistake.
pub struct Parameters(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Failure> {
        let pairs = serde_urlencoded::from_str(request.uri.query().unwrap_or_default());
        pairs.map(Self).map_err(|error| Failure(StatusCode::BAD_REQUEST, error.to_string()))
    }
}

impl Parameters {
    pub fn all(&mut self, name: &str) -> Vec<String> {
        self.0.extract_if(.., |(key, _)| key == name).map(|(_, value)| value).collect()
    }

    pub fn each<T, E: Display>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>, Failure> {
        let parsed: Result<_, E> = self.all(name).iter().map(|value| parse(value)).collect();
        parsed.map_err(|error| Failure(StatusCode::BAD_REQUEST, format!("{name}: {error}")))
    }

    pub fn one<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Failure> {
        Ok(self.each(name, parse)?.pop())
    }

    pub fn flag(&mut self, name: &str) -> Result<bool, Failure> {
        Ok(self.one(name, str::parse)?.unwrap_or(false))
    }

    /// At least one, where none would mean the whole fabric.
    pub fn selectors(&mut self, name: &str) -> Result<Vec<String>, Failure> {
        Some(self.all(name)).filter(|all| !all.is_empty()).ok_or_else(|| bad_request(format!("`{name}` is missing")))
    }

    /// `None` if neither `since` nor `until` is given.
    pub fn window(&mut self) -> Result<Option<Window>, Failure> {
        let (since, until) = (self.one("since", time::parse_local)?, self.one("until", time::parse_local)?);
        if let Some((since, until)) = since.zip(until).filter(|(since, until)| since >= until) {
            let cause = format!("since ({}) is not before until ({})", time::show(since), time::show(until));
            return Err(Failure(StatusCode::BAD_REQUEST, cause));
        }
        Ok(since.or(until).map(|_| Window::new(since, until)))
    }

    pub fn finish(self) -> Result<(), Failure> {
        let unknown = |(name, _): &(String, String)| {
            Err(Failure(StatusCode::BAD_REQUEST, format!("there is no parameter {name:?}")))
        };
        self.0.first().map_or(Ok(()), unknown)
    }
}
