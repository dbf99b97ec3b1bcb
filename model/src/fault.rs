//! Why an attempt failed, and whether another could do better.

use std::time::{Duration, SystemTime};

use habitus_config::clip;
use reqwest::header::HeaderMap;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Rate limits, overload and broken replies, which pass.
    Passing,
    /// The connection closed before any reply, as a kept one does when the server has dropped it.
    Closed,
    Stalled,
    Unreachable,
    /// Nothing answered within the time allowed for connecting.
    Silent,
    Key,
    Quota,
    NotFound,
    Overflow(Option<u32>),
    /// The server will not take this request.
    Rejected,
}

#[derive(Debug)]
pub struct Fault {
    pub kind: Kind,
    pub detail: String,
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

impl Fault {
    pub fn new(kind: Kind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), wait: None }
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let seconds = |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
        let until =
            |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
        let wait = (header("retry-after-ms").and_then(|text| seconds(text, 0.001)))
            .or_else(|| header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| until(text))));
        let kind = match (classify(status, body), header("x-should-retry")) {
            (Kind::Passing, Some("false")) => Kind::Rejected,
            (Kind::Rejected, Some("true")) => Kind::Passing,
            // OpenRouter says this while earlier requests hold the credit.
            (Kind::Quota, _) if status == 402 && wait.is_some() => Kind::Passing,
            (kind, _) => kind,
        };
        let words = match header("location") {
            Some(place) => format!("moved to {}", clip::line(place, 200)),
            None => message_in(body),
        };
        Self { kind, detail: format!("HTTP {status}: {words}"), wait }
    }

    /// An error that came inside a reply with status 200.
    pub fn from_event(error: &Value) -> Self {
        let body = error.to_string();
        let by_name = [("authentication_error", 401), ("invalid_request", 400), ("invalid_prompt", 400)];
        let named = by_name.iter().find(|(name, _)| body.contains(name)).map(|(_, status)| *status);
        let status =
            error["code"].as_u64().and_then(|code| code.try_into().ok()).filter(|code| (400..600).contains(code));
        Self::new(classify(status.or(named).unwrap_or(500), &body), message_in(&body))
    }
}

fn classify(status: u16, body: &str) -> Kind {
    let body = body.to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| body.contains(sign));
    // Gemini uses OpenAI's words for a spent quota when it only limits the rate.
    let is_spent = has(QUOTA_SIGNS) || has(&["exceeded your current quota"]) && !has(&["resource_exhausted"]);
    match status {
        _ if status == 402 || is_spent => Kind::Quota,
        _ if status == 413 || status != 429 && has(OVERFLOW_SIGNS) => Kind::Overflow(window_in(&body)),
        401 | 403 => Kind::Key,
        400 if has(&["api key not valid", "api_key_invalid", "incorrect api key", "valid api key"]) => Kind::Key,
        300..400 | 404 | 405 => Kind::NotFound,
        408 | 409 | 425 | 429 | 500.. => Kind::Passing,
        _ => Kind::Rejected,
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
            (400, "prompt is too long: 210000 tokens > 200000 maximum", Kind::Overflow(Some(200_000))),
            (400, "This model's maximum context length is 8,192 tokens. However", Kind::Overflow(Some(8192))),
            (400, "request (9021 tokens) exceeds the available context size (8192 tokens)", Kind::Overflow(Some(8192))),
            (
                400,
                "The input token count (9) exceeds the maximum number of tokens allowed (4096)",
                Kind::Overflow(Some(4096)),
            ),
            (400, "Please reduce the length of the messages", Kind::Overflow(None)),
            (429, "Rate limit reached; reduce the length of the messages", Kind::Passing),
            (429, r#"{"error":{"type":"insufficient_quota"}}"#, Kind::Quota),
            (429, r#"{"details":{"error_code":"enforced_spend_limit_reached"}}"#, Kind::Quota),
            (
                429,
                r#"[{"error":{"message":"You exceeded your current quota","status":"RESOURCE_EXHAUSTED"}}]"#,
                Kind::Passing,
            ),
            (400, "API key not valid", Kind::Key),
            (529, "overloaded_error", Kind::Passing),
            (422, "unknown field", Kind::Rejected),
        ];
        for (status, body, kind) in cases {
            assert_eq!(classify(status, body), kind, "{body}");
        }
    }

    #[test]
    fn retry_after_takes_seconds_or_a_date() {
        let wait = |value: &str| {
            let headers = HeaderMap::from_iter([("retry-after".parse().unwrap(), value.parse().unwrap())]);
            Fault::from_response(429, &headers, "").wait
        };
        assert_eq!(wait("1.5"), Some(Duration::from_millis(1500)));
        assert_eq!(wait("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert_eq!([wait("-1"), wait("NaN"), wait("1e99"), wait("soon")], [None; 4]);
    }
}
