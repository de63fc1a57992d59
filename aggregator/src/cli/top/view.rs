//! What the keys do, and the screen with the two lists. Colour only repeats what the words say.

use std::ops::ControlFlow;

use ibscope_common::text::printable;
use ibscope_core::model::{Severity, shorten, time, word};
use ratatui::Frame;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, HighlightSpacing, Row, Table, TableState};

use super::feed::{Picture, Wish};
use super::lists;
use super::lists::Order;

const PROBLEMS: usize = 0;
const LINKS: usize = 1;

pub struct View {
    pub wish: Wish,
    picture: Picture,
    /// Why the picture is not the latest, or not of the wish.
    failure: Option<String>,
    received: jiff::Timestamp,
    order: Order,
    /// The filter, while it is being typed.
    typing: Option<String>,
    target: usize,
    cursors: [TableState; 2],
}

impl View {
    pub fn new(wish: Wish, picture: Picture) -> Self {
        let target = if picture.problems.is_empty() { LINKS } else { PROBLEMS };
        let (received, cursors) = (jiff::Timestamp::now(), [TableState::new().with_selected(0); 2]);
        Self { wish, picture, failure: None, received, order: Order::Busiest, typing: None, target, cursors }
    }

    pub fn take(&mut self, wish: &Wish, news: anyhow::Result<Picture>) {
        match news {
            _ if *wish != self.wish => {}
            Ok(picture) => (self.picture, self.failure, self.received) = (picture, None, jiff::Timestamp::now()),
            Err(error) => self.failure = Some(printable(error.to_string())),
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        let cursor = &mut self.cursors[self.target];
        match (&mut self.typing, key.code) {
            (_, KeyCode::Char('c')) if key.modifiers.contains(KeyModifiers::CONTROL) => return ControlFlow::Break(()),
            (Some(typed), KeyCode::Char(character)) => typed.push(character),
            (Some(typed), KeyCode::Backspace) => drop(typed.pop()),
            (Some(typed), KeyCode::Enter) => {
                self.wish.selectors =
                    Some(typed.trim().to_owned()).into_iter().filter(|typed| !typed.is_empty()).collect();
                self.typing = None;
            }
            (Some(_), KeyCode::Esc) => self.typing = None,
            (None, KeyCode::Char('q')) => return ControlFlow::Break(()),
            (None, KeyCode::Esc | KeyCode::Left | KeyCode::Backspace) if self.wish.open.is_some() => {
                self.wish.open = None
            }
            _ if self.wish.open.is_some() => {}
            (None, KeyCode::Esc) => self.wish.selectors.clear(),
            (None, KeyCode::Char('/')) => self.typing = Some(String::new()),
            (None, KeyCode::Char(letter @ ('b' | 's' | 'e'))) => {
                self.order = Order::ALL["bse".find(letter).unwrap_or(0)];
                self.target = LINKS;
                self.cursors[LINKS].select_first();
            }
            (None, KeyCode::Tab) => self.target = 1 - self.target,
            (None, KeyCode::Down | KeyCode::Char('j')) => cursor.select_next(),
            (None, KeyCode::Up | KeyCode::Char('k')) => cursor.select(cursor.selected().map(|at| at.saturating_sub(1))),
            (None, KeyCode::PageDown) => cursor.scroll_down_by(10),
            (None, KeyCode::PageUp) => cursor.scroll_up_by(10),
            (None, KeyCode::Enter | KeyCode::Right) => self.open(),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn open(&mut self) {
        let at = self.cursors[self.target].selected().unwrap_or(0);
        let end = match self.target {
            PROBLEMS => self.picture.problems.get(at).and_then(|problem| problem.ends.iter().find(|end| end.port != 0)),
            _ => self.order.of(&self.picture.top).get(at).map(|one| &one.link.ends[0]),
        };
        self.wish.open = end.map(|end| end.id());
        self.picture.history = None;
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let [top, middle, bottom] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        frame.render_widget(Line::from(time::show(self.received)).right_aligned(), top);
        frame.render_widget(Line::from(lists::headline(&self.picture.status) + " ").bold(), top);
        let help = match (&self.typing, &self.failure) {
            (Some(typed), _) => format!("Filter, as in leaf01, spine* or node[001-016]: {}_", printable(typed)),
            (None, Some(failure)) => format!("NOT UPDATED: {failure}"),
            _ if self.wish.open.is_some() => "Esc back  q quit".to_owned(),
            _ => "b busiest  s stalled  e errors  / filter  Tab other list  Enter open  q quit".to_owned(),
        };
        frame.render_widget(Line::from(help).reversed(), bottom);
        match (self.wish.open, &self.picture.history) {
            (Some(_), Some(history)) => super::link::draw(frame, middle, history, &self.picture.problems),
            _ => self.draw_lists(frame, middle),
        }
    }

    fn draw_lists(&mut self, frame: &mut Frame, area: Rect) {
        let problems = &self.picture.problems;
        let height = 1 + (problems.len().min(usize::from(area.height / 3)) as u16);
        let [upper, lower] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
        let filter =
            self.wish.selectors.iter().map(|selector| format!(" of {}", printable(selector))).collect::<String>();

        let rows = problems.iter().map(|problem| {
            let colour = match problem.severity {
                Severity::Critical if problem.silenced.is_none() => Color::Red,
                Severity::Warning if problem.silenced.is_none() => Color::Yellow,
                _ => Color::Reset,
            };
            row(&lists::PROBLEM_HEADINGS, lists::problem_row(problem)).fg(colour)
        });
        let kind_width = problems.iter().map(|problem| word(problem.kind).len() as u16).max().unwrap_or(0);
        let unseen = self.picture.caveats.iter().find(|caveat| caveat.bars_all_clear).map(|caveat| &caveat.text);
        let title = match (problems.len(), unseen) {
            (0, _) if self.failure.is_some() => "Cannot tell".to_owned(),
            (0, None) => format!("No problems{filter}"),
            (0, Some(unseen)) => format!("Cannot tell. {unseen}"),
            (count, None) => format!("Problems{filter}: {count}"),
            (count, Some(unseen)) => format!("Problems{filter}: {count}. {unseen}"),
        };
        let table = Table::new(
            rows,
            [Constraint::Length(8), Constraint::Length(kind_width), Constraint::Length(7), Constraint::Fill(1)],
        );
        self.draw_table(frame, upper, PROBLEMS, table, &title);

        let (links, name_width) = (self.order.of(&self.picture.top), area.width.saturating_sub(34) / 2);
        let rows = links.iter().map(|link| {
            let mut cells = lists::link_row(link);
            for name in cells.iter_mut().take(2) {
                *name = shorten(name, name_width.into());
            }
            row(&lists::LINK_HEADINGS, cells)
        });
        let headings =
            row(&lists::LINK_HEADINGS, lists::LINK_HEADINGS.map(|heading| heading.replace('>', "")).into()).bold();
        let title = format!("{}{filter}{}", self.order.title(), if links.is_empty() { ": none" } else { "" });
        let table = Table::new(rows, [name_width, name_width, 6, 7, 6, 7]).header(headings);
        self.draw_table(frame, lower, LINKS, table, &title);
    }

    fn draw_table(&mut self, frame: &mut Frame, area: Rect, which: usize, table: Table, title: &str) {
        let table = table
            .block(Block::new().borders(Borders::TOP).title(format!("{title} ")))
            .highlight_spacing(HighlightSpacing::Always);
        let (symbol, style) = if self.target == which { ("> ", Style::new().reversed()) } else { ("  ", Style::new()) };
        let cursor = &mut self.cursors[which];
        cursor.select(cursor.selected().or(Some(0)));
        frame.render_stateful_widget(table.highlight_symbol(symbol).row_highlight_style(style), area, cursor);
    }
}

fn row(headings: &[&str], cells: Vec<String>) -> Row<'static> {
    let aligned = |(text, heading): (String, &&str)| {
        if heading.starts_with('>') { Line::from(text).right_aligned() } else { Line::from(text) }
    };
    Row::new(cells.into_iter().zip(headings).map(aligned))
}
