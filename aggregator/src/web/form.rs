//! Forms that offer the valid choices, keep what was typed, and show a mistake beside its field.

use axum::http::StatusCode;
use maud::{Markup, html};

use super::{Outcome, Page, markup};
use crate::api::{Failure, Parameters, bad_request, search};
use crate::daemon::Shared;

const TIMES: [&str; 8] = ["10m", "1h", "6h", "24h", "7d", "30d", "today 00:00", "yesterday 22:00"];

pub struct Field {
    pub name: &'static str,
    pub label: &'static str,
    /// What an empty field means.
    pub if_empty: &'static str,
    pub control: Control,
}

pub enum Control {
    Selector,
    Time,
    /// Anything may be typed, and these are offered.
    Text(Vec<String>),
    OneOf(Vec<String>),
    Checkbox,
    Hidden,
}

impl Field {
    pub fn selector(if_empty: &'static str) -> Self {
        Self { name: "select", label: "Hosts or switches", if_empty, control: Control::Selector }
    }

    pub fn since(if_empty: &'static str) -> Self {
        Self { name: "since", label: "Since", if_empty, control: Control::Time }
    }

    pub fn until() -> Self {
        Self { name: "until", label: "Until", if_empty: "now", control: Control::Time }
    }

    fn check(&self, shared: &Shared, typed: &Parameters) -> Result<(), Failure> {
        match &self.control {
            Control::Selector => typed.clone().prepared(shared)?.selection(&shared.monitor()).map(drop),
            Control::Time if self.name == "until" && typed.time("since").is_ok() => typed.window().map(drop),
            Control::Time => typed.time(self.name).map(drop),
            Control::OneOf(choices) => {
                let is_offered = |value: &String| choices.iter().any(|choice| choice.eq_ignore_ascii_case(value));
                let wrong = typed.all(self.name).into_iter().find(|value| !is_offered(value));
                wrong.map_or(Ok(()), |wrong| {
                    Err(bad_request(format!("{wrong:?} is not one of the choices in this list")))
                })
            }
            Control::Checkbox => typed.flag(self.name).map(drop),
            Control::Text(_) | Control::Hidden => Ok(()),
        }
    }

    fn show(&self, shared: &Shared, typed: &Parameters, mistake: Option<&Failure>) -> Markup {
        let (name, value) = (self.name, typed.all(self.name).join(","));
        let (invalid, note) = (mistake.map(|_| "true"), mistake.map(|_| format!("{name}-mistake")));
        let text_field = |offered: &[String]| {
            html! {
                input id=(name) name=(name) value=(value) placeholder=(self.if_empty) list={ (name) "-choices" }
                    autocomplete="off" autocapitalize="off" aria-invalid=[invalid] aria-describedby=[&note];
                datalist id={ (name) "-choices" } { @for choice in offered { option value=(choice) {} } }
            }
        };
        let control = match &self.control {
            Control::Hidden => return html! { input type="hidden" name=(name) value=(value); },
            Control::Selector => text_field(&search::offered_names(&shared.monitor())),
            Control::Time => text_field(&TIMES.map(str::to_owned)),
            Control::Text(offered) => text_field(offered),
            Control::Checkbox => {
                html! { input id=(name) type="checkbox" name=(name) value="true" checked[value == "true"]; }
            }
            Control::OneOf(choices) => html! {
                select id=(name) name=(name) aria-invalid=[invalid] aria-describedby=[&note] {
                    option value="" { (self.if_empty) }
                    @for choice in choices { option selected[choice.eq_ignore_ascii_case(&value)] { (choice) } }
                }
            },
        };
        html! {
            div.field {
                label for=(name) { (self.label) }
                (control)
                @if let Some(Failure(_, cause)) = mistake {
                    p.mistake id=[&note] { "✕ " (markup::sentence(cause.strip_prefix(&format!("{name}: ")).unwrap_or(cause))) }
                }
            }
        }
    }
}

pub struct Form {
    /// The page's own address.
    pub action: &'static str,
    pub fields: Vec<Field>,
}

impl Form {
    /// The form, and under it the `results` of what was typed, unless that has a mistake.
    pub fn answer(
        &self,
        shared: &Shared,
        typed: &Parameters,
        results: impl FnOnce(&Parameters) -> Result<Markup, Failure>,
    ) -> (StatusCode, Markup) {
        let mistakes: Vec<Option<Failure>> = self.fields.iter().map(|field| field.check(shared, typed).err()).collect();
        let (status, below) = match mistakes.iter().flatten().next() {
            Some(Failure(status, _)) => (*status, html! {}),
            None => match typed.clone().prepared(shared).and_then(|prepared| results(&prepared)) {
                Ok(results) => (StatusCode::OK, results),
                Err(Failure(status, cause)) => (status, html! { p.mistake { "✕ " (markup::sentence(&cause)) } }),
            },
        };
        let whole = html! {
            form.controls action=(self.action) {
                @for (field, mistake) in self.fields.iter().zip(&mistakes) { (field.show(shared, typed, mistake.as_ref())) }
                button { "Show" }
            }
            (below)
        };
        (status, whole)
    }

    /// A page that has nothing else.
    pub fn page(
        &self,
        shared: &Shared,
        typed: &Parameters,
        title: &str,
        results: impl FnOnce(&Parameters) -> Result<Markup, Failure>,
    ) -> Outcome {
        let (status, answer) = self.answer(shared, typed, results);
        Outcome::Shown(Page { status, title: title.to_owned(), body: html! { h1 { (title) } (answer) } })
    }
}
