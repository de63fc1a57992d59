//! Asking the API on a thread of its own, so that the keys work while it is slow.

use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_core::model::{Caveat, Problem};
use serde_json::{Value, json};

use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::api::history::History;
use crate::api::status::Status;
use crate::api::top::Top;

const REFRESH: Duration = Duration::from_secs(2);
/// Enough for a wide terminal.
const STEPS: f64 = 240.0;

#[derive(Clone, PartialEq, Eq)]
pub struct Wish {
    pub selectors: Vec<String>,
    pub limit: usize,
    /// The link of this port.
    pub open: Option<PortId>,
}

pub struct Picture {
    pub status: Status,
    pub problems: Received<Vec<Problem>>,
    pub top: Received<Top>,
    pub history: Option<History>,
    pub caveats: Vec<Caveat>,
}

impl Picture {
    pub fn as_json(&self) -> Value {
        let mut all = json!(self.top);
        all["problems"] = json!(self.problems);
        all
    }
}

pub fn fetch(client: &Client, wish: &Wish) -> anyhow::Result<Picture> {
    let selecting: Query = wish.selectors.iter().map(|selector| ("select", selector.clone())).collect();
    let status: Status = client.get("status", &Query::new())?;
    let span = |steps: f64| format!("{:.0}ms", status.sweep.interval_seconds * steps * 1e3);
    let history = |port: PortId| {
        client.get("history", &vec![("select", port.to_string()), ("since", span(STEPS)), ("step", span(1.0))])
    };
    Ok(Picture {
        problems: client.get("problems", &selecting)?,
        top: client.get("top", &[selecting, vec![("limit", wish.limit.to_string())]].concat())?,
        history: wish.open.map(history).transpose()?,
        caveats: client.take_caveats(),
        status,
    })
}

pub struct Feed {
    wishes: mpsc::Sender<Wish>,
    news: mpsc::Receiver<(Wish, anyhow::Result<Picture>)>,
}

impl Feed {
    pub fn start(client: Client, mut wish: Wish) -> Self {
        let ((wishes, asked), (found, news)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            loop {
                match asked.recv_timeout(REFRESH) {
                    Ok(new) => wish = asked.try_iter().last().unwrap_or(new),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                let _ = found.send((wish.clone(), fetch(&client, &wish)));
            }
        });
        Self { wishes, news }
    }

    pub fn ask(&self, wish: Wish) {
        let _ = self.wishes.send(wish);
    }

    pub fn news(&self) -> impl Iterator<Item = (Wish, anyhow::Result<Picture>)> {
        self.news.try_iter()
    }
}
