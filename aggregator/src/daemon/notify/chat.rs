//! Messages for Slack and Teams. All text goes where neither reads markup, since a node chooses its own description.

use ibscope_core::model::{Event, Severity, shorten};
use serde_json::{Value, json};

use super::wording::{self, Sender, Wording};

const MAX_EVENTS: usize = 8;
/// Slack takes 3,000 in a block, and refuses about 13,000 in a message.
const MAX_TITLE_CHARACTERS: usize = 400;
const MAX_DETAIL_CHARACTERS: usize = 1_000;
const MAX_LINE_CHARACTERS: usize = 400;
/// Teams takes 28 KB, of which it adds some itself.
const MAX_TEAMS_BYTES: usize = 20_000;

/// Slack reads these three as markup, whatever the kind of text.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn details(wording: &Wording) -> Vec<String> {
    let mut lines: Vec<String> = wording.lines.iter().map(|line| shorten(line, MAX_LINE_CHARACTERS)).collect();
    // The last two say what to do.
    while lines.len() > 2 && lines.iter().map(|line| line.chars().count() + 1).sum::<usize>() > MAX_DETAIL_CHARACTERS {
        let longest = (0..lines.len() - 2).max_by_key(|&place| lines[place].len());
        lines.remove(longest.unwrap_or(0));
    }
    lines
}

/// Block Kit, for an incoming webhook.
pub fn slack(events: &[Event], sender: &Sender) -> Value {
    let (wordings, left_out) = Wording::of_worst(events, MAX_EVENTS, sender);
    let plain = |text: &str| json!({"type": "section", "text": {"type": "plain_text", "text": shorten(&escaped(text), 3_000), "emoji": false}});
    let mut blocks = Vec::new();
    for wording in &wordings {
        let title =
            json!({"type": "text", "text": shorten(&wording.title, MAX_TITLE_CHARACTERS), "style": {"bold": true}});
        let details = json!({"type": "text", "text": format!("\n{}\n", details(wording).join("\n"))});
        let link = wording.link.as_ref().map(|url| json!({"type": "link", "url": url, "text": "Open in ibscope"}));
        let elements: Vec<Value> = [title, details].into_iter().chain(link).collect();
        blocks.push(json!({"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}));
    }
    blocks.extend(wording::more(left_out).as_deref().map(plain));
    // A phone's lock screen shows only this.
    let text = wordings.first().map(|worst| escaped(&shorten(&worst.title, MAX_TITLE_CHARACTERS)));
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "blocks": blocks})
}

/// An Adaptive Card, for a workflow that starts when a webhook request is received.
pub fn teams(events: &[Event], sender: &Sender) -> Value {
    let (mut wordings, _) = Wording::of_worst(events, MAX_EVENTS, sender);
    loop {
        let card = card(&wordings, events.len() - wordings.len());
        if wordings.len() <= 1 || card.to_string().len() <= MAX_TEAMS_BYTES {
            return card;
        }
        wordings.pop();
    }
}

fn card(wordings: &[Wording], left_out: usize) -> Value {
    let plain = |text: String| json!({"type": "RichTextBlock", "spacing": "small", "inlines": [{"type": "TextRun", "text": text}]});
    let mut body = Vec::new();
    for wording in wordings {
        let color = match wording.severity {
            None => "good",
            Some(Severity::Info) => "default",
            Some(Severity::Warning) => "warning",
            Some(Severity::Critical) => "attention",
        };
        let title = json!({"type": "TextRun", "text": shorten(&wording.title, MAX_TITLE_CHARACTERS), "weight": "bolder", "color": color});
        body.push(json!({"type": "RichTextBlock", "separator": !body.is_empty(), "inlines": [title]}));
        body.extend(details(wording).into_iter().map(plain));
        body.extend(wording.link.as_ref().map(|url| json!({"type": "ActionSet", "actions": [{"type": "Action.OpenUrl", "title": "Open in ibscope", "url": url}]})));
    }
    body.extend(wording::more(left_out).map(plain));
    let card = json!({"$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.4", "body": body});
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card}]})
}

#[cfg(test)]
mod tests {
    use ibscope_core::model::EventKind;
    use jiff::Timestamp;

    use super::*;

    fn texts(value: &Value) -> Vec<&str> {
        match value {
            Value::Object(fields) => {
                fields.get("text").and_then(Value::as_str).into_iter().chain(fields.values().flat_map(texts)).collect()
            }
            Value::Array(items) => items.iter().flat_map(texts).collect(),
            _ => Vec::new(),
        }
    }

    #[test]
    fn the_largest_group_stays_within_the_limits_of_both_and_says_what_is_left_out() {
        let summary = format!("<!channel> [a](http://b) {}", "\u{10348}".repeat(5_000));
        let events = vec![Event::new(EventKind::LinkDown, Timestamp::UNIX_EPOCH, Vec::new(), summary); 500];
        let sender = Sender {
            fabric: "\u{10348}".repeat(2_000),
            is_named: false,
            web_url: Some("https://head/".to_owned()),
            monitor: None,
        };
        let [slack, teams] = [slack, teams].map(|message| message(&events, &sender));
        let lengths: Vec<usize> = texts(&slack).iter().map(|text| text.chars().count()).collect();
        assert!(
            slack["blocks"].as_array().unwrap().len() <= 50
                && lengths.iter().all(|&length| length <= 3_000)
                && lengths.iter().sum::<usize>() < 13_000
        );
        assert!(
            slack["text"].as_str().unwrap().starts_with("[warning] &lt;!channel&gt;")
                && texts(&slack).last().unwrap().starts_with("and 492 more")
        );
        let shown = texts(&teams).iter().filter(|text| text.starts_with("[warning]")).count();
        assert!(
            teams.to_string().len() < 21_000
                && texts(&teams).last().unwrap().starts_with(&format!("and {} more", 500 - shown))
        );
        assert!(!teams.to_string().contains("\"TextBlock\""), "a TextBlock is read as Markdown");
    }
}
