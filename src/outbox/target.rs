//! Where a message goes.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Target {
    /// The person's chat in the terminal, now or when they next open one.
    Local,
    Webhook(Url),
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, address) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        match (kind.to_lowercase().as_str(), Url::parse(address.trim())) {
            ("local", _) if address.is_empty() => Ok(Self::Local),
            ("webhook", Ok(url)) if matches!(url.scheme(), "http" | "https") => Ok(Self::Webhook(url)),
            ("webhook", _) => bail!("a webhook needs an http or https address, as in webhook:https://example.org/hook"),
            _ => bail!("`{kind}` is not somewhere to deliver to; use `local` or `webhook:URL`"),
        }
    }
}

impl TryFrom<String> for Target {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Target> for String {
    fn from(target: Target) -> Self {
        match target {
            Target::Local => "local".to_owned(),
            Target::Webhook(url) => format!("webhook:{url}"),
        }
    }
}

/// Leaves out a webhook's path, query and credentials, which often are its secret.
impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local => out.write_str("local"),
            Self::Webhook(url) => write!(out, "webhook:{}", url.origin().ascii_serialization()),
        }
    }
}
