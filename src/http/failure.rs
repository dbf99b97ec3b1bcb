//! The one shape of every error.

use std::fmt::Display;

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use habitus_config::{Secrets, clip};
use schemars::JsonSchema;
use serde::Serialize;

use super::openapi::json_response;
use crate::jobs::store::NoSuchJob;
use crate::runtime::QueueFull;
use crate::runtime::services::{Refusal, is_our_own_failure};

const LONGEST_MESSAGE: usize = 4096;

/// What a handler returns. With `?`, a [`Refusal`] gets its own status, and a failure of the disk or the database
/// gets 500. Any other error is taken for the request's fault, and gets 400.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Failure {
    status: StatusCode,
    message: String,
    headers: Box<HeaderMap>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ErrorBody {
    error: ErrorDetails,
}

#[derive(Serialize, JsonSchema)]
struct ErrorDetails {
    message: String,
    /// The status's name, such as `not_found`.
    #[serde(rename = "type")]
    kind: String,
    status: u16,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: format!("{message:#}"), headers: Box::default() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// `default` is the status of an error whose type does not call for another.
    pub fn from_error(error: anyhow::Error, default: StatusCode) -> Self {
        let status = match error.downcast_ref::<Refusal>() {
            Some(Refusal::Invalid(_)) => StatusCode::BAD_REQUEST,
            Some(Refusal::NotFound(_)) => StatusCode::NOT_FOUND,
            Some(Refusal::Conflict(_)) => StatusCode::CONFLICT,
            None if is_our_own_failure(&error) => StatusCode::INTERNAL_SERVER_ERROR,
            None if error.is::<QueueFull>() => StatusCode::TOO_MANY_REQUESTS,
            None if error.is::<NoSuchJob>() => StatusCode::NOT_FOUND,
            None => default,
        };
        Self::new(status, error)
    }

    pub fn with_header(mut self, name: &'static str, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    pub fn with_headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    pub fn masked_message(&self, secrets: &Secrets) -> String {
        clip::head(&secrets.mask(&self.message), LONGEST_MESSAGE).to_owned()
    }

    pub fn body(&self, secrets: &Secrets) -> ErrorBody {
        let kind = self.status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        let message = self.masked_message(secrets);
        ErrorBody { error: ErrorDetails { message, kind, status: self.status.as_u16() } }
    }

    pub fn render(self, secrets: &Secrets) -> Response {
        let body = self.body(secrets);
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::warn!("a request failed: {}", self.message);
        }
        (self.status, *self.headers, axum::Json(body)).into_response()
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::from_error(error, StatusCode::BAD_REQUEST)
    }
}

/// The message may hold secrets, which only the guard can mask. So it travels there, and is rendered there.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = self.status.into_response();
        response.extensions_mut().insert(self);
        response
    }
}

impl OperationOutput for Failure {
    type Inner = ErrorBody;

    fn inferred_responses(context: &mut GenContext, _: &mut Operation) -> Vec<(Option<u16>, openapi::Response)> {
        vec![(None, json_response::<ErrorBody>(context))]
    }
}
