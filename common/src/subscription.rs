//! Asking the subnet administrator for traps, as the aggregator and an agent both do it.

use std::cell::RefCell;
use std::time::Duration;

use crate::mad::notice::InformInfo;
use crate::mad::{Client, MadError, TransportError, method};
use crate::{Guid, Lid};

/// An SA is silent during its first sweep.
const RETRY_AFTER: Duration = Duration::from_secs(2);
const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(60);
/// A Set is sent only once, and one lost MAD should not end a subscription.
const TRIES: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SubscribeError {
    #[error("no subnet manager has configured the port")]
    NoManager,
    #[error("the subnet administrator does not answer")]
    Silent,
    #[error("the subnet administrator refused the subscription with status {0:#06x}")]
    Refused(u16),
    #[error(transparent)]
    Port(#[from] TransportError),
}

impl From<MadError> for SubscribeError {
    fn from(error: MadError) -> Self {
        match error {
            MadError::Status(status) => Self::Refused(status),
            MadError::Transport(error) => Self::Port(error),
            MadError::Timeout | MadError::BadRedirect | MadError::WrongAnswer | MadError::CutShort => Self::Silent,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub manager: Lid,
    pub service_level: u8,
    /// `None` for the traps of the whole subnet.
    pub issuer: Option<Lid>,
}

/// What the SA may be holding for us, so that it can be withdrawn.
#[derive(Default)]
pub struct Subscription(RefCell<Option<Terms>>);

impl Subscription {
    /// Subscribes, and goes on renewing. `terms` is asked each time, since the manager may move.
    ///
    /// Nothing tells a subscriber that the SA has restarted and forgotten it, so `renew_every` is
    /// how long it may be deaf. Asking again is harmless.
    pub async fn keep(
        &self,
        client: &Client,
        renew_every: Duration,
        terms: impl AsyncFn() -> Result<Terms, SubscribeError>,
        on_change: impl AsyncFn(Result<(), SubscribeError>),
    ) {
        let (mut last, mut silences) = (None, 0u32);
        loop {
            let result = async { self.renew(client, terms().await?).await }.await;
            let wait = match result {
                Ok(()) => renew_every,
                Err(SubscribeError::Refused(_)) => RETRY_REFUSED_AFTER,
                Err(_) => RETRY_AFTER,
            };
            // An SA that is busy with a sweep still has the subscription.
            silences = if result == Err(SubscribeError::Silent) { silences.saturating_add(1) } else { 0 };
            let is_only_busy = silences == 1 && last == Some(Ok(()));
            if !is_only_busy && last.replace(result.clone()).as_ref() != Some(&result) {
                on_change(result).await;
            }
            client.sleep_until(client.now() + wait).await;
        }
    }

    async fn renew(&self, client: &Client, terms: Terms) -> Result<(), SubscribeError> {
        if !terms.manager.is_unicast() {
            return Err(SubscribeError::NoManager);
        }
        client.listen(terms.manager)?;
        self.0.replace(Some(terms));
        let result = ask(client, terms, true).await;
        if matches!(result, Err(MadError::Status(_))) {
            self.0.take();
        }
        Ok(result?)
    }

    /// A subscription belongs to the port, and would outlive this process.
    pub async fn withdraw(&self, client: &Client) {
        if let Some(terms) = self.0.take()
            && let Err(error) = ask(client, terms, false).await
        {
            tracing::debug!("could not unsubscribe from traps: {error}");
        }
    }
}

async fn ask(client: &Client, terms: Terms, subscribe: bool) -> Result<(), MadError> {
    let to = client.at_administrator(terms.manager, terms.service_level);
    let request = InformInfo::new(terms.issuer, subscribe);
    for _ in 0..TRIES {
        match client.ask(method::SET, Guid::default(), &to, 0, &request).await {
            Err(MadError::Timeout) => {}
            answer => return answer.map(drop),
        }
    }
    Err(MadError::Timeout)
}
