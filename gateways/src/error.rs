//! How a platform's call failed, sorted by what to do about it.

use std::time::Duration;

use tokio_tungstenite::tungstenite;

pub type GatewayResult<T> = Result<T, GatewayError>;

/// No message holds an address or a secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GatewayError {
    /// Try again after this long.
    #[error("the platform asks for a pause of {:.0} s", .0.as_secs_f64().ceil())]
    RateLimited(Duration),
    /// Try again later.
    #[error("{0}")]
    Temporary(String),
    /// This message will never be taken; others may be.
    #[error("{0}")]
    Refused(String),
    /// Nothing will work until the owner acts. The text says how.
    #[error("{0}")]
    Setup(String),
}

const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 60 * 60);
const USUAL_PAUSE: Duration = Duration::from_secs(5);

impl GatewayError {
    /// From whatever number a platform gave.
    pub fn pause(seconds: Option<f64>) -> Self {
        let asked = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Self::RateLimited(asked.unwrap_or(USUAL_PAUSE).min(LONGEST_PAUSE))
    }

    /// The usual meaning of a failed HTTP status. `detail` is the platform's own explanation.
    pub fn from_status(status: u16, retry_after: Option<f64>, detail: &str) -> Self {
        let detail: String = detail.chars().filter(|c| !c.is_control()).take(300).collect();
        let text = format!("HTTP {status} {detail}").trim_end().to_owned();
        match status {
            429 => Self::pause(retry_after),
            401 => Self::Setup(format!("{text}; check this gateway's token")),
            400..=499 if status != 408 => Self::Refused(text),
            _ => Self::Temporary(text),
        }
    }
}

/// Only the root cause is kept, since a URL may hold a token.
impl From<reqwest::Error> for GatewayError {
    fn from(error: reqwest::Error) -> Self {
        Self::Temporary(habitus_net::describe(&error))
    }
}

impl From<std::io::Error> for GatewayError {
    fn from(error: std::io::Error) -> Self {
        Self::Temporary(error.to_string())
    }
}

impl From<serde_json::Error> for GatewayError {
    fn from(error: serde_json::Error) -> Self {
        Self::Temporary(format!(
            "the platform's answer cannot be read (line {}, column {})",
            error.line(),
            error.column()
        ))
    }
}

impl From<tungstenite::Error> for GatewayError {
    fn from(error: tungstenite::Error) -> Self {
        match error {
            tungstenite::Error::Http(response) => Self::from_status(response.status().as_u16(), None, ""),
            tungstenite::Error::Url(_) => Self::Temporary("the platform gave an address that cannot be used".into()),
            other => Self::Temporary(other.to_string()),
        }
    }
}
