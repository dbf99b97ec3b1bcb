//! Passing a request on to the next model when one fails. Each writes the history in its own format.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::pool::{ModelPool, PoolEntry};
use super::{Model, ModelError, ModelInfo, Reply, Request};
use crate::Update;

/// How long a model that failed goes to the back, so that each step does not wait for its retries again.
const DEMOTED_FOR: Duration = Duration::from_secs(60);

pub struct FallbackChain {
    pub pool: Arc<ModelPool>,
    pub first: Arc<dyn Model>,
    /// The first, then its fallbacks, which are opened only when they are needed.
    pub members: Vec<Arc<PoolEntry>>,
}

#[async_trait]
impl Model for FallbackChain {
    fn info(&self) -> &ModelInfo {
        self.first.info()
    }

    async fn complete(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let mut order: Vec<_> = self.members.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, member)| failed_at(member).is_some_and(|at| at.elapsed() < DEMOTED_FOR));
        let mut failures = Vec::<String>::new();
        let mut overflow = None;
        let mut rejections = 0;
        for (position, member) in order {
            let opened = if position == 0 { Ok(self.first.clone()) } else { self.open_fallback(member, request).await };
            let model = match opened {
                Ok(model) => model,
                Err(error) => {
                    failures.push(format!("fallback {position} cannot be used: {error:#}"));
                    continue;
                }
            };
            if let Some(failure) = failures.last() {
                request.listener.update(Update::Notice(format!("Switching to {}: {failure}", model.info().name)));
            }
            match model.complete(request).await {
                Ok(reply) => {
                    *failed_at(member) = None;
                    return Ok(reply);
                }
                Err(error @ ModelError::Overflow { .. }) if position == 0 => return Err(error),
                // Compaction loses detail, so a fallback with room comes first.
                Err(error @ ModelError::Overflow { .. }) => overflow = Some(error),
                Err(error @ (ModelError::Rejected(_) | ModelError::Failed(_))) => {
                    if matches!(error, ModelError::Rejected(_)) {
                        rejections += 1;
                    }
                    *failed_at(member) = Some(Instant::now());
                    failures.push(error.to_string());
                }
            }
            request.listener.update(Update::Discard);
        }
        if let Some(overflow) = overflow {
            return Err(overflow);
        }
        let message = format!("every model failed:\n- {}", failures.join("\n- "));
        Err(if rejections == failures.len() { ModelError::Rejected(message) } else { ModelError::Failed(message) })
    }
}

impl FallbackChain {
    /// The caller has checked the daily caps only for the first model, which may be free.
    async fn open_fallback(&self, member: &PoolEntry, request: &Request<'_>) -> anyhow::Result<Arc<dyn Model>> {
        let model = self.pool.open(member).await?;
        if let Some(reason) = (request.daily_cap)(model.info())? {
            anyhow::bail!(reason);
        }
        Ok(model)
    }
}

fn failed_at(member: &PoolEntry) -> MutexGuard<'_, Option<Instant>> {
    member.failed_at.lock().unwrap_or_else(PoisonError::into_inner)
}
