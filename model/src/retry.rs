//! Trying one model again while that can help, and saying what to do when it cannot.

use std::time::Duration;

use async_trait::async_trait;
use habitus_config::Config;
use habitus_config::settings::RequestSettings;

use super::attempt_error::{AttemptError, ErrorKind};
use super::endpoint::ApiKey;
use super::remote::RemoteModel;
use super::{Model, ModelError, ModelInfo, Reply, Request};
use crate::Update;

const FIRST_WAIT: Duration = Duration::from_millis(500);
/// Bounds a server whose errors contradict each other.
const MOST_ADAPTATIONS: u8 = 6;
/// With another model waiting, this one gets no more retries than these.
const RETRIES_BEFORE_FALLBACK: u8 = 2;

pub struct RetryingModel {
    pub remote: RemoteModel,
    pub config: Config,
    pub has_fallback: bool,
}

#[async_trait]
impl Model for RetryingModel {
    fn info(&self) -> &ModelInfo {
        &self.remote.info
    }

    async fn complete(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let mut retries = 0;
        let mut adapted = 0;
        let mut reconnected = false;
        loop {
            let mut error = match self.remote.attempt(request).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            error.detail = self.without_secrets(&error.detail);
            let name = &self.info().name;
            tracing::warn!(model = name, purpose = request.purpose, kind = ?error.kind, "{}", error.detail);
            request.listener.update(Update::Discard);
            if let ErrorKind::Overflow(limit) = error.kind {
                return Err(ModelError::Overflow { message: error.detail, limit });
            }
            if adapted < MOST_ADAPTATIONS && self.remote.adaptations().adapt(&error, request) {
                adapted += 1;
                continue;
            }
            if error.kind == ErrorKind::ConnectionClosed && !reconnected {
                reconnected = true;
                continue;
            }
            let Some(wait) = self.wait_before_retry(&error, retries) else {
                let message = self.explain(&error, retries);
                return Err(if error.kind == ErrorKind::Rejected {
                    ModelError::Rejected(message)
                } else {
                    ModelError::Failed(message)
                });
            };
            // A server that is not there gets one message, not one for each try.
            if error.kind != ErrorKind::Unreachable {
                request.listener.update(Update::Notice(format!(
                    "{name}: {}. Trying again in {:.1} s.",
                    error.detail,
                    wait.as_secs_f32()
                )));
            }
            retries += 1;
            tokio::time::sleep(wait).await;
        }
    }
}

impl RetryingModel {
    fn wait_before_retry(&self, error: &AttemptError, retries: u8) -> Option<Duration> {
        let RequestSettings { retries: allowed, max_wait_seconds, .. } = self.config.settings.requests;
        let worthwhile = match error.kind {
            ErrorKind::Temporary | ErrorKind::ConnectionClosed if self.has_fallback => RETRIES_BEFORE_FALLBACK,
            ErrorKind::Temporary | ErrorKind::ConnectionClosed => allowed,
            ErrorKind::Unreachable | ErrorKind::Stalled => 2,
            _ => 0,
        };
        if retries >= allowed.min(worthwhile) {
            return None;
        }
        let longest = Duration::from_secs(max_wait_seconds.into());
        let jitter = 0.75 + fastrand::f32() / 4.0;
        let backoff = (FIRST_WAIT * (1 << retries.min(10))).mul_f32(jitter).min(longest);
        let wait = error.wait.unwrap_or(backoff);
        (wait <= longest).then_some(wait)
    }

    fn explain(&self, error: &AttemptError, retries: u8) -> String {
        let endpoint = &self.remote.endpoint;
        let name = &self.info().name;
        let address = endpoint.shown_address();
        let detail = error.detail.trim_end_matches('.');
        match (error.kind, &endpoint.key, error.wait) {
            (ErrorKind::Unreachable | ErrorKind::ConnectTimeout, ..) => format!(
                "cannot reach {address} ({detail}); check that the server is running, and model.base_url and your proxy"
            ),
            (ErrorKind::BadKey, Some(ApiKey { variable, .. }), _) => format!(
                "{address} refused the API key in {variable} ({detail}); run `habitus setup`, or `habitus config set {variable} …`"
            ),
            (ErrorKind::BadKey, None, _) => format!(
                "{address} wants an API key ({detail}); run `habitus setup`, or name its variable in model.api_key_env"
            ),
            (ErrorKind::QuotaSpent, ..) => {
                format!("the quota or credit at {address} is spent ({detail}); add credit, or choose another model")
            }
            (ErrorKind::NotFound, ..) => {
                format!("{address} does not serve {name} ({detail}); check model.name, model.base_url and model.api")
            }
            (ErrorKind::Stalled, ..) => {
                format!("{name} at {address} stalled ({detail}); try again, or raise requests.stall_seconds")
            }
            (ErrorKind::Temporary | ErrorKind::ConnectionClosed, _, Some(wait)) if retries == 0 => {
                format!("{name} at {address} failed ({detail}); it asks you to wait {} s", wait.as_secs())
            }
            (ErrorKind::Temporary | ErrorKind::ConnectionClosed, ..) => {
                let times = if retries > 0 { format!(" {} times", u32::from(retries) + 1) } else { String::new() };
                format!("{name} at {address} failed{times} ({detail}); try again later, or set a `fallback` model")
            }
            (ErrorKind::Rejected | ErrorKind::Overflow(_), ..) => {
                format!("{name} at {address} rejected the request ({detail}); check the `model` settings")
            }
        }
    }

    /// Providers quote a wrong key back, and its variable may have any name.
    fn without_secrets(&self, text: &str) -> String {
        let text = self.config.secrets.mask(text);
        match &self.remote.endpoint.key {
            Some(ApiKey { variable, value }) if value.len() >= 8 => {
                text.replace(value, &format!("[secret:{variable}]"))
            }
            _ => text.into_owned(),
        }
    }
}
