use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::Semaphore;

use super::Failure;

/// How many queries may run at once, and how long each may take, waiting included.
#[derive(Clone)]
pub struct Budget {
    permits: Arc<Semaphore>,
    time: Duration,
}

impl Budget {
    pub fn new(permits: usize, time: Duration) -> Self {
        Self { permits: Arc::new(Semaphore::new(permits)), time }
    }

    pub(super) fn unlimited() -> Self {
        Self::new(Semaphore::MAX_PERMITS, Duration::MAX)
    }

    /// Queries wait for the monitor's lock and for the disk, which tokio's workers must not.
    /// One that is given up keeps its permit until it ends, so that such queries cannot pile up.
    pub async fn spend<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let turn = async {
            let permit = self.permits.clone().acquire_owned().await;
            tokio::task::spawn_blocking(move || (work(), permit).0).await
        };
        let late = |_| {
            let cause = format!("there was no answer within the limit of {} s", self.time.as_secs());
            Failure(StatusCode::SERVICE_UNAVAILABLE, cause)
        };
        let ended = tokio::time::timeout(self.time, turn).await.map_err(late)?;
        ended.map_err(|error| Failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_query_that_is_given_up_holds_its_place_until_it_ends() {
        let (budget, (release, held)) = (Budget::new(1, Duration::from_millis(20)), std::sync::mpsc::channel::<()>());
        assert!(budget.spend(move || Ok(held.recv())).await.is_err());
        assert!(matches!(budget.spend(|| Ok(())).await, Err(Failure(StatusCode::SERVICE_UNAVAILABLE, _))));
        drop(release);
        assert!(Budget { time: Duration::MAX, ..budget }.spend(|| Ok(())).await.is_ok());
    }
}
