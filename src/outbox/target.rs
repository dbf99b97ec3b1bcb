//! Where a message goes.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use habitus_config::settings::is_gateway_name;
use habitus_config::{Settings, clip};
use habitus_gateways::Address;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use url::Url;

const LONGEST_PLACE: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Target {
    /// The person's chat in the terminal, now or when they next open one.
    Local,
    Webhook(Url),
    /// `place` is `CHAT[:THREAD]`, which only the gateway can take apart, since ids may hold colons. `None` is its
    /// home chat.
    Chat {
        gateway: String,
        place: Option<String>,
    },
}

impl Target {
    pub fn chat(gateway: &str, at: &Address) -> Self {
        let place = at.thread.as_ref().map_or_else(|| at.chat.clone(), |thread| format!("{}:{thread}", at.chat));
        Self::Chat { gateway: gateway.to_owned(), place: Some(place) }
    }

    /// Fails if it names a gateway that is not set up.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        match self {
            Self::Chat { gateway, .. } if settings.gateways.contains_key(gateway) => Ok(()),
            Self::Chat { gateway, .. } if gateway == "webhook" => {
                bail!("a webhook needs an http or https address, as in webhook:https://example.org/hook")
            }
            Self::Chat { gateway, .. } => {
                let names: Vec<_> = settings.gateways.keys().map(|name| format!("`{name}`")).collect();
                let gateways = if names.is_empty() {
                    "a chat platform that `habitus setup` has connected".to_owned()
                } else {
                    format!("a gateway ({}), with `:CHAT` after it for another chat", names.join(", "))
                };
                bail!("`{gateway}` is not somewhere to deliver to; use `local`, `webhook:URL` or {gateways}")
            }
            _ => Ok(()),
        }
    }
}

impl JsonSchema for Target {
    fn schema_name() -> Cow<'static, str> {
        "DeliveryTarget".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, place) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        let kind = kind.trim().to_lowercase();
        let place = place.trim();
        match (kind.as_str(), Url::parse(place)) {
            ("local", _) if place.is_empty() => Ok(Self::Local),
            ("webhook", Ok(url)) if matches!(url.scheme(), "http" | "https") => Ok(Self::Webhook(url)),
            (name, _) if is_gateway_name(name) => {
                ensure!(place.len() <= LONGEST_PLACE, "a chat's id holds at most {LONGEST_PLACE} bytes");
                Ok(Self::Chat { gateway: kind, place: Some(place.to_owned()).filter(|place| !place.is_empty()) })
            }
            _ => bail!(
                "`{}` is not somewhere to deliver to; use `local`, `webhook:URL` or `GATEWAY[:CHAT]`",
                clip::line(&kind, 80)
            ),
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
            Target::Webhook(url) => format!("webhook:{url}"),
            other => other.to_string(),
        }
    }
}

/// Leaves out a webhook's path, query and credentials, which often are its secret.
impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local => out.write_str("local"),
            Self::Webhook(url) => write!(out, "webhook:{}", url.origin().ascii_serialization()),
            Self::Chat { gateway, place: None } => out.write_str(gateway),
            Self::Chat { gateway, place: Some(place) } => write!(out, "{gateway}:{place}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_parses_is_stored_and_read_back_the_same() {
        let pieces = ["webhook", "local", "Matrix", ":", ":", " ", "!a", "$b", "https://a.test/x", "记", "-1", "/"];
        let mut random = fastrand::Rng::with_seed(10);
        let texts = (0..5_000).map(|_| (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect());
        let targets: Vec<Target> = texts.filter_map(|text: String| text.parse().ok()).collect();
        assert!(targets.len() > 500);
        for target in targets {
            assert_eq!(String::from(target.clone()).parse::<Target>().unwrap(), target);
        }
    }
}
