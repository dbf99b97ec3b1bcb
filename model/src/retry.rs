//! Trying one model again while that can help, and saying what to do when it cannot.

use std::time::Duration;

use async_trait::async_trait;
use habitus_config::Config;
use habitus_config::settings::RequestSettings;

use super::fault::{Fault, Kind};
use super::remote::Remote;
use super::{Model, ModelError, ModelInfo, Reply, Request};
use crate::Update;

const FIRST_WAIT: Duration = Duration::from_millis(500);
/// Bounds a server whose errors contradict each other.
const ADAPTATIONS: u8 = 6;
/// With another model waiting, this one gets no more retries than these.
const RETRIES_BEFORE_FALLBACK: u8 = 2;

pub struct Retrying {
    pub remote: Remote,
    pub config: Config,
    pub has_fallback: bool,
}

#[async_trait]
impl Model for Retrying {
    fn info(&self) -> &ModelInfo {
        &self.remote.info
    }

    async fn complete(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let mut retries = 0;
        let mut adaptations = 0;
        let mut reconnected = false;
        loop {
            let mut fault = match self.remote.attempt(request).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            fault.detail = self.without_secrets(&fault.detail);
            let name = &self.info().name;
            tracing::warn!(model = name, purpose = request.purpose, kind = ?fault.kind, "{}", fault.detail);
            request.listener.update(Update::Discard);
            if let Kind::Overflow(limit) = fault.kind {
                return Err(ModelError::Overflow { message: fault.detail, limit });
            }
            if adaptations < ADAPTATIONS && self.remote.learnt().adapt(&fault, request) {
                adaptations += 1;
                continue;
            }
            if fault.kind == Kind::Closed && !std::mem::replace(&mut reconnected, true) {
                continue;
            }
            let Some(wait) = self.wait_before_retry(&fault, retries) else {
                let error = if fault.kind == Kind::Rejected { ModelError::Rejected } else { ModelError::Failed };
                return Err(error(self.explain(&fault, retries)));
            };
            // A server that is not there gets one message, not one for each try.
            if fault.kind != Kind::Unreachable {
                request.listener.update(Update::Notice(format!(
                    "{name}: {}. Trying again in {:.1} s.",
                    fault.detail,
                    wait.as_secs_f32()
                )));
            }
            retries += 1;
            tokio::time::sleep(wait).await;
        }
    }
}

impl Retrying {
    fn wait_before_retry(&self, fault: &Fault, retries: u8) -> Option<Duration> {
        let RequestSettings { retries: allowed, max_wait_seconds, .. } = self.config.settings.requests;
        let worthwhile = match fault.kind {
            Kind::Passing | Kind::Closed if self.has_fallback => RETRIES_BEFORE_FALLBACK,
            Kind::Passing | Kind::Closed => allowed,
            Kind::Unreachable | Kind::Stalled => 2,
            _ => 0,
        };
        let longest = Duration::from_secs(max_wait_seconds.into());
        let backoff = (FIRST_WAIT * (1 << retries.min(10))).mul_f32(0.75 + fastrand::f32() / 4.0).min(longest);
        Some(fault.wait.unwrap_or(backoff)).filter(|wait| retries < allowed.min(worthwhile) && *wait <= longest)
    }

    fn explain(&self, fault: &Fault, retries: u8) -> String {
        let endpoint = &self.remote.endpoint;
        let name = &self.info().name;
        let place = endpoint.place();
        let detail = fault.detail.trim_end_matches('.');
        match (fault.kind, &endpoint.key, fault.wait) {
            (Kind::Unreachable | Kind::Silent, ..) => format!(
                "cannot reach {place} ({detail}); check that the server is running, and model.base_url and your proxy"
            ),
            (Kind::Key, Some((variable, _)), _) => format!(
                "{place} refused the API key in {variable} ({detail}); run `habitus setup`, or `habitus config set {variable} …`"
            ),
            (Kind::Key, None, _) => format!(
                "{place} wants an API key ({detail}); run `habitus setup`, or name its variable in model.api_key_env"
            ),
            (Kind::Quota, ..) => {
                format!("the quota or credit at {place} is spent ({detail}); add credit, or choose another model")
            }
            (Kind::NotFound, ..) => {
                format!("{place} does not serve {name} ({detail}); check model.name, model.base_url and model.api")
            }
            (Kind::Stalled, ..) => {
                format!("{name} at {place} stalled ({detail}); try again, or raise requests.stall_seconds")
            }
            (Kind::Passing | Kind::Closed, _, Some(wait)) if retries == 0 => {
                format!("{name} at {place} failed ({detail}); it asks you to wait {} s", wait.as_secs())
            }
            (Kind::Passing | Kind::Closed, ..) => {
                let times = if retries > 0 { format!(" {} times", u32::from(retries) + 1) } else { String::new() };
                format!("{name} at {place} failed{times} ({detail}); try again later, or set a `fallback` model")
            }
            (Kind::Rejected | Kind::Overflow(_), ..) => {
                format!("{name} at {place} rejected the request ({detail}); check the `model` settings")
            }
        }
    }

    /// Providers quote a wrong key back, and its variable may have any name.
    fn without_secrets(&self, text: &str) -> String {
        let text = self.config.secrets.mask(text);
        match &self.remote.endpoint.key {
            Some((variable, key)) if key.len() >= 8 => text.replace(key, &format!("[secret:{variable}]")),
            _ => text.into_owned(),
        }
    }
}
