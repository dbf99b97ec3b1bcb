//! Why an attempt failed, and whether another could do better.

use std::time::{Duration, SystemTime};

use habitus_config::clip;
use reqwest::header::HeaderMap;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Rate limits, overload and broken replies.
    Temporary,
    /// The connection closed before any reply, as a kept one does when the server has dropped it.
    ConnectionClosed,
    Stalled,
    Unreachable,
    ConnectTimeout,
    BadKey,
    QuotaSpent,
    NotFound,
    /// With the window in tokens, if the provider named it.
    Overflow(Option<u32>),
    /// The server will not take this request.
    Rejected,
}

/// What an error can show of how this server wants its requests written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The detail is in our own words.
    Nothing,
    /// The detail quotes the provider.
    ProviderMessage,
    /// The provider could not make its model keep to the request's schema.
    SchemaNotMet,
}

#[derive(Debug)]
pub struct AttemptError {
    pub kind: ErrorKind,
    pub detail: String,
    pub evidence: Evidence,
    /// What the server asked for with `Retry-After`.
    pub wait: Option<Duration>,
}

const OVERFLOW_SIGNS: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "context window",
    "available context size",
    "context size has been exceeded",
    "exceeds the context length",
    "prompt is too long",
    "input is too long",
    "input token count",
    "maximum prompt length",
    "reduce the length of the messages",
    "exceeded model token limit",
    "range of input length",
    "prompt exceeds max length",
    "exceed context limit",
];

const QUOTA_SIGNS: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "credit balance is too low",
    "spend_limit",
    "usage_limit_exceeded",
    "specified api usage limits",
    "exceeded_current_quota",
    "insufficient balance",
    "arrearage",
    "余额不足",
];

impl AttemptError {
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), evidence: Evidence::Nothing, wait: None }
    }

    pub fn schema_not_met() -> Self {
        Self { evidence: Evidence::SchemaNotMet, ..Self::new(ErrorKind::Temporary, "the reply did not fit its schema") }
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let wait = retry_after(headers);
        let kind = match (classify(status, body), header(headers, "x-should-retry")) {
            (ErrorKind::Temporary, Some("false")) => ErrorKind::Rejected,
            (ErrorKind::Rejected, Some("true")) => ErrorKind::Temporary,
            // OpenRouter says this while earlier requests hold the credit.
            (ErrorKind::QuotaSpent, _) if status == 402 && wait.is_some() => ErrorKind::Temporary,
            (kind, _) => kind,
        };
        if let Some(location) = header(headers, "location") {
            return Self { wait, ..Self::new(kind, format!("HTTP {status}: moved to {}", clip::line(location, 200))) };
        }
        Self { kind, detail: format!("HTTP {status}: {}", message_in(body)), evidence: Evidence::ProviderMessage, wait }
    }

    /// An error that came inside a reply with status 200.
    pub fn from_event(error: &Value) -> Self {
        let body = error.to_string();
        let by_name = [("authentication_error", 401), ("invalid_request", 400), ("invalid_prompt", 400)];
        let named = by_name.iter().find(|(name, _)| body.contains(name)).map(|(_, status)| *status);
        let status =
            error["code"].as_u64().and_then(|code| code.try_into().ok()).filter(|code| (400..600).contains(code));
        let kind = classify(status.or(named).unwrap_or(500), &body);
        Self { evidence: Evidence::ProviderMessage, ..Self::new(kind, message_in(&body)) }
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let duration = |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    if let Some(wait) = header(headers, "retry-after-ms").and_then(|text| duration(text, 0.001)) {
        return Some(wait);
    }
    let text = header(headers, "retry-after")?;
    if let Some(wait) = duration(text, 1.0) {
        return Some(wait);
    }
    let date = httpdate::parse_http_date(text).ok()?;
    Some(date.duration_since(SystemTime::now()).unwrap_or_default())
}

fn classify(status: u16, body: &str) -> ErrorKind {
    let body = body.to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| body.contains(sign));
    // Gemini uses OpenAI's words for a spent quota when it only limits the rate.
    let is_spent = has(QUOTA_SIGNS) || has(&["exceeded your current quota"]) && !has(&["resource_exhausted"]);
    match status {
        _ if status == 402 || is_spent => ErrorKind::QuotaSpent,
        _ if status == 413 || status != 429 && has(OVERFLOW_SIGNS) => ErrorKind::Overflow(window_in(&body)),
        401 | 403 => ErrorKind::BadKey,
        400 if has(&["api key not valid", "api_key_invalid", "incorrect api key", "valid api key"]) => {
            ErrorKind::BadKey
        }
        300..400 | 404 | 405 => ErrorKind::NotFound,
        408 | 409 | 425 | 429 | 500.. => ErrorKind::Temporary,
        _ => ErrorKind::Rejected,
    }
}

/// The first number after the words that providers put before their limit.
fn window_in(body: &str) -> Option<u32> {
    let leads = [
        "\"n_ctx\":",
        "maximum context length is",
        "available context size (",
        "tokens >",
        "tokens allowed (",
        "maximum prompt length is",
        "model token limit:",
    ];
    leads.iter().find_map(|lead| {
        let number = body.split_once(lead)?.1.trim_start().split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
        number.replace(',', "").parse().ok().filter(|tokens| *tokens >= 256)
    })
}

fn message_in(body: &str) -> String {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error/metadata/raw", "/error/message", "/0/error/message", "/message", "/error", "/detail", ""];
    let message = places.iter().find_map(|place| parsed.pointer(place)?.as_str());
    match message.unwrap_or(body).trim() {
        "" => "no reason given".to_owned(),
        page if page.starts_with('<') => "a web page, not an API's reply".to_owned(),
        words => clip::line(words, 400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn providers_errors_are_told_apart() {
        let cases = [
            (400, "prompt is too long: 210000 tokens > 200000 maximum", ErrorKind::Overflow(Some(200_000))),
            (400, "This model's maximum context length is 8,192 tokens. However", ErrorKind::Overflow(Some(8192))),
            (
                400,
                "request (9021 tokens) exceeds the available context size (8192 tokens)",
                ErrorKind::Overflow(Some(8192)),
            ),
            (
                400,
                "The input token count (9) exceeds the maximum number of tokens allowed (4096)",
                ErrorKind::Overflow(Some(4096)),
            ),
            (400, "Please reduce the length of the messages", ErrorKind::Overflow(None)),
            (429, "Rate limit reached; reduce the length of the messages", ErrorKind::Temporary),
            (429, r#"{"error":{"type":"insufficient_quota"}}"#, ErrorKind::QuotaSpent),
            (429, r#"{"details":{"error_code":"enforced_spend_limit_reached"}}"#, ErrorKind::QuotaSpent),
            (
                429,
                r#"[{"error":{"message":"You exceeded your current quota","status":"RESOURCE_EXHAUSTED"}}]"#,
                ErrorKind::Temporary,
            ),
            (400, "API key not valid", ErrorKind::BadKey),
            (529, "overloaded_error", ErrorKind::Temporary),
            (422, "unknown field", ErrorKind::Rejected),
        ];
        for (status, body, kind) in cases {
            assert_eq!(classify(status, body), kind, "{body}");
        }
    }

    #[test]
    fn retry_after_takes_seconds_or_a_date() {
        let wait = |value: &str| {
            let headers = HeaderMap::from_iter([("retry-after".parse().unwrap(), value.parse().unwrap())]);
            AttemptError::from_response(429, &headers, "").wait
        };
        assert_eq!(wait("1.5"), Some(Duration::from_millis(1500)));
        assert_eq!(wait("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert_eq!([wait("-1"), wait("NaN"), wait("1e99"), wait("soon")], [None; 4]);
    }
}
