//! `http.requests_per_minute`.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;

use super::failure::{Failure, Result};

const MINUTE: Duration = Duration::from_secs(60);

/// Allows a minute's worth of requests at once. The allowance comes back evenly.
#[derive(Default)]
pub struct RateLimit {
    /// When the whole allowance will be back.
    full_at: Mutex<Option<Instant>>,
}

impl RateLimit {
    /// Counts one request, or refuses it.
    pub fn take(&self, per_minute: NonZeroU32) -> Result<()> {
        let now = Instant::now();
        let mut full_at = self.full_at.lock().unwrap_or_else(PoisonError::into_inner);
        let with_this_one = full_at.map_or(now, |at| at.max(now)) + MINUTE / per_minute.get();
        let wait = with_this_one.saturating_duration_since(now + MINUTE);
        if wait.is_zero() {
            *full_at = Some(with_this_one);
            return Ok(());
        }
        let message = format!("over {per_minute} requests a minute; slow down, or raise http.requests_per_minute");
        let seconds = wait.as_secs() + 1;
        Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, message).with_header("retry-after", seconds.into()))
    }
}
