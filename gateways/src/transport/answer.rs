//! Reading an HTTP answer within a size limit.

use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use super::FRAME_LIMIT;
use crate::{Fault, Outcome};

/// An answer of any status.
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// `Null` if it is not JSON.
    pub body: Value,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Outcome<Self> {
        let response = request.send().await?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body = serde_json::from_slice(&body_within(response, FRAME_LIMIT as u64).await?).unwrap_or_default();
        Ok(Self { status, headers, body })
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// In seconds.
    pub fn retry_after(&self) -> Option<f64> {
        self.headers.get("retry-after")?.to_str().ok()?.trim().parse().ok()
    }

    /// What the status usually means, with the platform's own explanation.
    pub fn fault(&self, detail: &str) -> Fault {
        Fault::of_status(self.status, self.retry_after(), detail)
    }
}

/// Downloads a file of at most `limit` bytes.
pub async fn read_within(request: RequestBuilder, limit: u64) -> Outcome<Vec<u8>> {
    let response = request.send().await?;
    match response.status().is_success() {
        true => body_within(response, limit).await,
        false => Err(Fault::of_status(response.status().as_u16(), None, "for the file")),
    }
}

async fn body_within(mut response: Response, limit: u64) -> Outcome<Vec<u8>> {
    let too_large = || Fault::Refused(format!("it is larger than the limit of {} MiB", limit.div_ceil(1 << 20)));
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
