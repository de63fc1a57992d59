//! A standby's questions to its primary.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use ibscope_common::text::printable;
use ibscope_core::monitor::{Handover, Input, StandbyWord};
use reqwest::{Client, StatusCode, Url};
use tokio::task::spawn_blocking;

use super::shared::Shared;
use crate::net::{outbound, secret};

const ASK_EVERY: Duration = Duration::from_secs(2);
const ANSWER_WITHIN: Duration = Duration::from_secs(4);
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub struct Primary {
    client: Client,
    url: Url,
    token_file: Option<PathBuf>,
    own_host: String,
}

impl Primary {
    pub fn new(mut url: Url, token_file: Option<PathBuf>, ca_file: Option<PathBuf>) -> anyhow::Result<Self> {
        // A proxy that fails would look like a primary that has died.
        let builder = outbound::client_for(&url).no_proxy().timeout(ANSWER_WITHIN);
        let builder = ca_file.iter().try_fold(builder, |builder, path| outbound::trusting(builder, path))?;
        token_file.as_deref().map(secret::read).transpose()?;
        url.set_path(&format!("{}/api/v1/handover", url.path().trim_end_matches('/')));
        Ok(Self { client: outbound::build(builder)?, url, token_file, own_host: ibscope_common::daemon::host_name()? })
    }

    /// It ends with the engine.
    pub async fn follow(self, shared: Arc<Shared>) {
        loop {
            let word = shared.monitor().standby_word(self.own_host.clone());
            let answer = self.ask(word).await.map_err(|error| printable(format!("{error:#}")));
            if shared.tell(Input::Primary(answer)).await.is_err() {
                return;
            }
            tokio::time::sleep(ASK_EVERY).await;
        }
    }

    async fn ask(&self, StandbyWord { host, acts, fault }: StandbyWord) -> anyhow::Result<Box<Handover>> {
        let mut url = self.url.clone();
        url.query_pairs_mut()
            .append_pair("standby", &host)
            .append_pair("acts", &acts.to_string())
            .extend_pairs(fault.map(|fault| ("fault", fault)));
        let mut request = self.client.get(url);
        if let Some(path) = self.token_file.clone() {
            request = request.bearer_auth(spawn_blocking(move || secret::read(&path)).await??);
        }
        let answer = request.send().await.map_err(|error| {
            anyhow!("it does not answer ({})", anyhow::Error::new(error.without_url()).root_cause())
        })?;
        match answer.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED => bail!(Handover::TOKEN_IS_REFUSED),
            StatusCode::NOT_FOUND => bail!("it is no ibscope, or one that is too old for a standby"),
            StatusCode::CONFLICT => bail!("it is itself a standby"),
            other => bail!("it answered {other}"),
        }
        let body = outbound::body(answer, MAX_ANSWER_BYTES).await?;
        spawn_blocking(move || serde_json::from_slice(&body)).await?.context("its answer makes no sense")
    }
}
