//! The web, the browser and MCP servers.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default)]
pub struct WebSettings {
    /// Loopback, private and link-local destinations that may be reached all the same.
    pub allow_private: Vec<HostRule>,
    /// If not empty, every other host is refused.
    pub only: Vec<HostRule>,
    pub secrets: Vec<BoundSecret>,
    /// For one download, with its redirects; and again for reading it.
    pub timeout: TimeLimit,
    /// Megabytes in one download, after decompression.
    pub max_mb: NonZeroU32,
    pub search: WebSearchSettings,
}

impl Default for WebSettings {
    fn default() -> Self {
        Self {
            allow_private: Vec::new(),
            only: Vec::new(),
            secrets: Vec::new(),
            timeout: TimeLimit::of(60),
            max_mb: const { NonZeroU32::new(50).unwrap() },
            search: WebSearchSettings::default(),
        }
    }
}

/// A header that goes to one host, and to no other.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct BoundSecret {
    pub host: HostRule,
    /// The variable that holds the secret.
    pub token_env: String,
    /// `Authorization` if not given.
    pub header: Option<String>,
    /// The word before the secret: `Bearer` for `Authorization`, and none for other headers, if not given.
    pub scheme: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct WebSearchSettings {
    /// If not given, the first whose usual variable is set.
    pub provider: Option<WebSearchProvider>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum WebSearchProvider {
    Searxng,
    Brave,
    Tavily,
    Off,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default)]
pub struct BrowserSettings {
    pub enabled: bool,
    /// Chromium or a relative. If not given, it is looked for.
    pub command: Option<PathBuf>,
    pub args: Vec<String>,
    pub headless: bool,
    /// The debugging address of a browser that is already running, to use in place of our own.
    pub attach: Option<String>,
    /// For one action.
    pub timeout: TimeLimit,
}

impl Default for BrowserSettings {
    fn default() -> Self {
        let timeout = TimeLimit::of(60);
        Self { enabled: true, command: None, args: Vec::new(), headless: true, attach: None, timeout }
    }
}

/// Either `command` or `url`. Values may refer to variables, as `${NAME}`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default)]
pub struct McpServerSettings {
    pub enabled: bool,
    /// Tells the model what the server is for, without starting it.
    pub description: Option<String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub timeout: TimeLimit,
    pub connect_timeout: TimeLimit,
    /// The owner's word that none of its tools changes anything.
    pub read_only: bool,
    /// The same, for some of them. In these lists `*` stands for any text.
    pub read_only_tools: Vec<String>,
    pub tools: McpToolFilter,
}

impl Default for McpServerSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            description: None,
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            timeout: TimeLimit::of(300),
            connect_timeout: TimeLimit::of(60),
            read_only: false,
            read_only_tools: Vec::new(),
            tools: McpToolFilter::default(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct McpToolFilter {
    /// If not empty, no other tool is shown or called.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

/// Whole seconds, at least one.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct TimeLimit(NonZeroU32);

impl TimeLimit {
    fn of(seconds: u32) -> Self {
        Self(NonZeroU32::new(seconds).unwrap_or(NonZeroU32::MIN))
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.get().into())
    }
}

/// A name, `*.name`, an address or a range of addresses; all but a range may have a port.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    written: String,
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug)]
enum Hosts {
    Name(String),
    /// Names that end in this, which begins with a dot.
    Under(String),
    Range(IpAddr, u32),
}

impl HostRule {
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// `host` is a name in lower case or an address, as a URL has it.
    pub fn covers(&self, host: &str, port: u16) -> bool {
        if self.port.is_some_and(|listed| listed != port) {
            return false;
        }
        let name = host.trim_end_matches('.');
        match (&self.hosts, host.trim_matches(['[', ']']).parse::<IpAddr>()) {
            (Hosts::Range(first, prefix), Ok(address)) => in_range(address.to_canonical(), *first, *prefix),
            (Hosts::Name(listed), Err(_)) => name == listed,
            (Hosts::Under(suffix), Err(_)) => name.ends_with(suffix),
            _ => false,
        }
    }

    fn parse(written: &str) -> Option<(Hosts, Option<u16>)> {
        let width = |address: IpAddr| if address.is_ipv4() { 32 } else { 128 };
        let single = |text: &str| {
            let address = text.trim_matches(['[', ']']).parse::<IpAddr>().ok()?.to_canonical();
            Some(Hosts::Range(address, width(address)))
        };
        if let Some((first, prefix)) = written.split_once('/') {
            let first = first.parse().ok()?;
            let prefix = prefix.parse().ok()?;
            return (prefix <= width(first)).then_some((Hosts::Range(first, prefix), None));
        }
        if let Some(address) = single(written) {
            return Some((address, None));
        }
        let (host, port) = match written.rsplit_once(':') {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (written, None),
        };
        if let Some(address) = single(host) {
            return Some((address, port));
        }
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let name = host.strip_prefix("*.").unwrap_or(&host);
        let is_label =
            |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        // A URL takes a name that ends in a number for an address.
        if !name.split('.').all(is_label) || name.rsplit('.').next()?.parse::<u64>().is_ok() {
            return None;
        }
        Some((if name == host { Hosts::Name(host) } else { Hosts::Under(format!(".{name}")) }, port))
    }
}

fn in_range(address: IpAddr, first: IpAddr, prefix: u32) -> bool {
    match (address, first) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
        _ => false,
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        match Self::parse(written.trim()) {
            Some((hosts, port)) => Ok(Self { written, hosts, port }),
            None => Err(format!(
                "`{written}` is not a host; write it with no `https://` or path, \
                 like example.org, *.example.org, localhost:3000 or 192.168.1.0/24"
            )),
        }
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_rule_covers_what_it_names_and_nothing_that_only_looks_like_it() {
        for (rule, host, port, covered) in [
            ("Example.org", "example.org.", 443, true),
            ("example.org", "example.org.evil.test", 443, false),
            ("example.org", "www.example.org", 443, false),
            ("*.example.org", "a.b.example.org", 80, true),
            ("*.example.org", "badexample.org", 80, false),
            ("localhost:3000", "localhost", 3000, true),
            ("localhost:3000", "localhost", 3001, false),
            ("198.18.0.0/15", "198.19.255.255", 443, true),
            ("198.18.0.0/15", "198.20.0.0", 443, false),
            ("127.0.0.1", "[::ffff:7f00:1]", 80, true),
            ("[::1]:80", "[::1]", 80, true),
            ("::1", "[::2]", 80, false),
            ("fc00::/7", "fd12::1", 80, true),
        ] {
            assert_eq!(HostRule::try_from(rule.to_owned()).unwrap().covers(host, port), covered, "{rule} {host}");
        }
        for bad in ["", "*", "https://example.org", "example.org/path", "10.0.0.0/33", "a:99999", "10.0.0", "a b"] {
            assert!(HostRule::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }
}
