//! `ibscope top`: the problems and the links that stand out, live.

mod feed;
mod link;
mod lists;
mod view;

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::ensure;
use feed::{Feed, Wish};
use lists::Order;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use view::View;

use crate::api::caveats::bar_all_clear;
use crate::api::client::Client;
use crate::text;
use crate::text::output;
use crate::text::problems::none_found;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these: a name, glob, host list (node[001-016]), GUID, lid:N or IPoIB address
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<String>,
    /// Print it once, as tables
    #[arg(long)]
    once: bool,
    /// With --once: how many links of each kind
    #[arg(long, short = 'n', value_name = "N", default_value = "10", requires = "once")]
    limit: usize,
    /// With --once: print JSON
    #[arg(long, requires = "once")]
    json: bool,
}

pub fn run(arguments: Arguments, client: Client) -> anyhow::Result<()> {
    let wish =
        Wish { selectors: arguments.selectors, limit: if arguments.once { arguments.limit } else { 200 }, open: None };
    let first = feed::fetch(&client, &wish)?;
    if arguments.once {
        output::note_caveats(&client);
        output::before_verdict(&first.caveats, !arguments.json)?;
        let text = if arguments.json { output::json(&first.as_json())? } else { as_tables(&first) };
        return Ok(output::print(&text)?);
    }
    ensure!(std::io::stdout().is_terminal(), "top needs a terminal; --once prints it as tables");
    let ended = ratatui::try_init()
        .and_then(|terminal| follow(terminal, &Feed::start(client, wish.clone()), View::new(wish, first)));
    ratatui::restore();
    Ok(ended?)
}

fn as_tables(picture: &feed::Picture) -> String {
    let table = |headings: &[&str], rows: Vec<Vec<String>>| {
        if rows.is_empty() { "None.\n".to_owned() } else { text::table(headings, rows) }
    };
    let problems = match picture.problems.iter().map(lists::problem_row).collect::<Vec<_>>() {
        rows if rows.is_empty() && bar_all_clear(&picture.caveats) => format!("{}.\n", none_found(true)),
        rows => table(&lists::PROBLEM_HEADINGS, rows),
    };
    let links = Order::ALL.map(|order| {
        format!(
            "\n{}\n{}",
            order.title(),
            table(&lists::LINK_HEADINGS, order.of(&picture.top).iter().map(lists::link_row).collect())
        )
    });
    format!("{}\n\nProblems\n{problems}{}", lists::headline(&picture.status), links.concat())
}

fn follow(mut terminal: DefaultTerminal, feed: &Feed, mut view: View) -> std::io::Result<()> {
    loop {
        for (wish, news) in feed.news() {
            view.take(&wish, news);
        }
        terminal.draw(|frame| view.draw(frame))?;
        if event::poll(Duration::from_millis(200))?
            && let Event::Key(key) = event::read()?
            && key.kind == KeyEventKind::Press
        {
            let before = view.wish.clone();
            if view.press(key).is_break() {
                return Ok(());
            } else if view.wish != before {
                feed.ask(view.wish.clone());
            }
        }
    }
}
