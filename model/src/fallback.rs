//! Passing a request on to the next model when one fails. Each writes the history in its own format.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::pool::{Member, Pool};
use super::{Model, ModelError, ModelInfo, Reply, Request};
use crate::Update;

/// How long a model that failed goes to the back, so that each step does not wait for its retries again.
const REST: Duration = Duration::from_secs(60);

pub struct Chain {
    pub pool: Arc<Pool>,
    pub first: Arc<dyn Model>,
    /// The first, then its fallbacks, which are opened only when they are needed.
    pub members: Vec<Arc<Member>>,
}

#[async_trait]
impl Model for Chain {
    fn info(&self) -> &ModelInfo {
        self.first.info()
    }

    async fn complete(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let mut order: Vec<_> = self.members.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, member)| failed(member).is_some_and(|at| at.elapsed() < REST));
        let mut failures = Vec::<String>::new();
        let mut overflow = None;
        let mut rejections = 0;
        for (place, member) in order {
            let opened = if place == 0 { Ok(self.first.clone()) } else { self.open_fallback(member, request).await };
            let model = match opened {
                Ok(model) => model,
                Err(error) => {
                    failures.push(format!("fallback {place} cannot be used: {error:#}"));
                    continue;
                }
            };
            if let Some(failure) = failures.last() {
                request.listener.update(Update::Notice(format!("Switching to {}: {failure}", model.info().name)));
            }
            match model.complete(request).await {
                Ok(reply) => {
                    *failed(member) = None;
                    return Ok(reply);
                }
                Err(error @ ModelError::Overflow { .. }) if place == 0 => return Err(error),
                // Compaction loses detail, so a fallback with room comes first.
                Err(error @ ModelError::Overflow { .. }) => overflow = Some(error),
                Err(error @ (ModelError::Rejected(_) | ModelError::Failed(_))) => {
                    rejections += usize::from(matches!(error, ModelError::Rejected(_)));
                    *failed(member) = Some(Instant::now());
                    failures.push(error.to_string());
                }
            }
            request.listener.update(Update::Discard);
        }
        let error = if rejections == failures.len() { ModelError::Rejected } else { ModelError::Failed };
        Err(overflow.unwrap_or_else(|| error(format!("every model failed:\n- {}", failures.join("\n- ")))))
    }
}

impl Chain {
    /// The caller has checked the daily caps only for the first model, which may be free.
    async fn open_fallback(&self, member: &Member, request: &Request<'_>) -> anyhow::Result<Arc<dyn Model>> {
        let model = self.pool.open(member, &*request.listener).await?;
        (request.daily_cap)(model.info())?.map_or(Ok(model), |reason| Err(anyhow::anyhow!(reason)))
    }
}

fn failed(member: &Member) -> MutexGuard<'_, Option<Instant>> {
    member.failed.lock().unwrap_or_else(PoisonError::into_inner)
}
