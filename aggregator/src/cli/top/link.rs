//! One link, with a sparkline for all that each end did.

use ibscope_core::model::{Problem, rough_duration, time};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Paragraph, Sparkline, Wrap};

use crate::api::history::{History, Step};
use crate::text::links::{higher_percent, rate, traffic};

/// Shares are drawn in thousandths.
const FULL: u64 = 1_000;

pub fn draw(frame: &mut Frame, area: Rect, history: &History, problems: &[Problem]) {
    let Some(link) = history.links.iter().find(|link| !link.retired) else {
        return frame.render_widget("That port has no link.", area);
    };
    let [heading, charts, notes] =
        Layout::vertical([Constraint::Length(3), Constraint::Fill(1), Constraint::Length(4)]).areas(area);
    let columns: [Rect; 2] = Layout::horizontal([Constraint::Fill(1); 2]).spacing(2).areas(charts);
    // The last step is still being read.
    let read = &link.steps[..link.steps.len().saturating_sub(2)];
    let steps = &read[read.len().saturating_sub(columns[1].width.into())..];
    let span = rough_duration(
        std::time::Duration::try_from_secs_f64(history.step_seconds * steps.len() as f64).unwrap_or_default(),
    );
    let lines = vec![
        Line::from(format!("A: {}", link.ends[0])).bold(),
        Line::from(format!("B: {}", link.ends[1])).bold(),
        Line::from(format!("{}, over the last {span}. · is a gap.", rate(link.width, link.speed))),
    ];
    frame.render_widget(Paragraph::new(lines), heading);

    for (end, (column, letter)) in columns.into_iter().zip(["A", "B"]).enumerate() {
        let shares = |share: fn(&Step) -> [Option<f64>; 2]| -> Vec<Option<u64>> {
            steps.iter().map(|step| Some((share(step)[end]? * FULL as f64).ceil() as u64)).collect()
        };
        let errors: Vec<Option<u64>> = steps.iter().map(|step| step.error_count(end)).collect();
        let sends =
            steps.last().map(|last| traffic(last.bytes_per_second[end], last.utilisation[end])).unwrap_or_default();
        let stalled = steps
            .last()
            .and_then(|last| last.stalled[end])
            .map_or("not known".to_owned(), |share| higher_percent([Some(share)]));
        let counted = errors.iter().flatten().fold(0, |sum: u64, &count| sum.saturating_add(count));
        let charts = [
            (format!("{letter} sends {sends}"), FULL, shares(|step| step.utilisation)),
            (format!("{letter} stalled: {stalled}"), FULL, shares(|step| step.stalled)),
            (
                format!("{letter} counted {counted} errors"),
                errors.iter().flatten().copied().max().unwrap_or(0).max(1),
                errors,
            ),
        ];
        let places: [Rect; 3] = Layout::vertical([Constraint::Fill(1); 3]).areas(column);
        for ((title, most, values), place) in charts.into_iter().zip(places) {
            let [bars, _gap] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(place);
            let chart =
                Sparkline::default().data(values).max(most).absent_value_symbol("·").block(Block::new().title(title));
            frame.render_widget(chart, bars);
        }
    }

    let own = problems
        .iter()
        .filter(|problem| problem.ends.iter().any(|end| link.ends.iter().any(|own| own.id() == end.id())));
    let mut lines: Vec<String> =
        own.flat_map(|problem| [format!("{}.", problem.summary), format!("Next: {}.", problem.action)]).collect();
    lines.extend(link.events.iter().rev().map(|event| format!("{}  {}", time::show(event.time), event.summary)));
    frame.render_widget(Paragraph::new(lines.join("\n")).wrap(Wrap { trim: true }), notes);
}
