//! Small things that several pages show.

use ibscope_core::model::End;
use maud::{Markup, html};

use super::address;

/// A message as a sentence, with what it has in backquotes as code.
pub fn sentence(message: &str) -> Markup {
    html! {
        span.sentence {
            @for (place, part) in message.trim_end_matches('.').split('`').enumerate() {
                @if place % 2 == 1 { code { (part) } } @else { (part) }
            }
            "."
        }
    }
}

pub fn end(end: &End) -> Markup {
    html! { a href=(end.page_address()) { (end) } }
}

pub fn job(id: &str, text: impl maud::Render) -> Markup {
    html! { a href=(address::of("job", &[("job", id)])) { (text) } }
}

pub fn facts(facts: &[(&str, String)]) -> Markup {
    html! {
        dl { @for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) { div { dt { (name) } dd { (value) } } } }
    }
}
