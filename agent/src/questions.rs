//! The checks that wait for one aggregator's answer.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use ibscope_common::check::RailReport;
use ibscope_common::wire::FromAgent;
use tokio::sync::{mpsc, oneshot};

/// A node starts few jobs at once.
const MAX_WAITING: usize = 256;

struct Question {
    rate: Option<String>,
    answer: oneshot::Sender<RailReport>,
}

/// The side that asks.
#[derive(Clone)]
pub struct Asker {
    pub aggregator: String,
    questions: mpsc::Sender<Question>,
}

/// The uplink's side.
pub struct Questions {
    asked: tokio::sync::Mutex<mpsc::Receiver<Question>>,
    /// The last id, and those that have been sent.
    sent: Mutex<(u64, HashMap<u64, oneshot::Sender<RailReport>>)>,
}

pub fn channel(aggregator: String) -> (Asker, Questions) {
    let (questions, asked) = mpsc::channel(MAX_WAITING);
    (Asker { aggregator, questions }, Questions { asked: asked.into(), sent: Mutex::default() })
}

impl Asker {
    /// It waits for as long as there is no connection. `None` if the uplink has ended.
    pub async fn ask(&self, rate: Option<String>) -> Option<RailReport> {
        let (answer, answered) = oneshot::channel();
        self.questions.send(Question { rate, answer }).await.ok()?;
        answered.await.ok()
    }
}

impl Questions {
    /// The next that someone still waits for. Without `is_understood`, each is answered here.
    pub async fn next(&self, is_understood: bool) -> FromAgent {
        loop {
            let Some(Question { rate, answer }) = self.asked.lock().await.recv().await else {
                return std::future::pending().await;
            };
            if !is_understood {
                let _ = answer
                    .send(RailReport::of_doubt("The aggregator is too old to check a host; upgrade it".to_owned()));
            } else if !answer.is_closed() {
                let (last_id, waiting) = &mut *self.sent.lock().unwrap_or_else(PoisonError::into_inner);
                *last_id += 1;
                waiting.retain(|_, answer| !answer.is_closed());
                waiting.insert(*last_id, answer);
                return FromAgent::Check { id: *last_id, rate };
            }
        }
    }

    pub fn answer(&self, id: u64, report: RailReport) {
        if let Some(answer) = self.sent.lock().unwrap_or_else(PoisonError::into_inner).1.remove(&id) {
            let _ = answer.send(report);
        }
    }
}
