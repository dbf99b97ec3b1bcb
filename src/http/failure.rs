//! The one shape of every error.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use habitus_config::{Secrets, clip};
use serde_json::{Value, json};

use crate::jobs::store::NoSuchJob;
use crate::runtime::QueueFull;

const LONGEST_MESSAGE: usize = 4096;

pub type Outcome<T = Value> = Result<T, Failure>;

pub struct Failure {
    status: StatusCode,
    message: String,
    headers: Box<HeaderMap>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: format!("{message:#}"), headers: Box::default() }
    }

    pub fn bad(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn missing(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    /// For an error that is the request's doing, unless the database or the disk failed.
    pub fn blaming(status: StatusCode) -> impl Fn(anyhow::Error) -> Self {
        move |error| {
            let is_ours = error.chain().any(|cause| cause.is::<rusqlite::Error>() || cause.is::<std::io::Error>());
            let status = match is_ours {
                true => StatusCode::INTERNAL_SERVER_ERROR,
                false if error.is::<QueueFull>() => StatusCode::TOO_MANY_REQUESTS,
                false => status,
            };
            Self::new(status, error)
        }
    }

    pub fn with_header(mut self, name: &'static str, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    pub fn with_headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    pub fn body(&self, secrets: &Secrets) -> Value {
        let kind = self.status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        let message = secrets.mask(&self.message);
        json!({"error": {"message": clip::head(&message, LONGEST_MESSAGE), "type": kind, "status": self.status.as_u16()}})
    }

    pub fn respond(self, secrets: &Secrets) -> Response {
        let body = self.body(secrets);
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::warn!("a request failed: {}", self.message);
        }
        (self.status, *self.headers, Json(body)).into_response()
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let status = if error.is::<NoSuchJob>() { StatusCode::NOT_FOUND } else { StatusCode::BAD_REQUEST };
        Self::blaming(status)(error)
    }
}
