//! Which proxy a connection goes through.

use std::net::IpAddr;

use anyhow::{Context, Result};
use habitus_config::Config;
use ipnet::IpNet;
use url::Url;

use super::{is_loopback, parse_address};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proxies {
    http: Option<Url>,
    https: Option<Url>,
    exceptions: Vec<String>,
    /// A proxy that was only inherited from the environment is not meant for this machine's own servers.
    spares_loopback: bool,
}

impl Proxies {
    /// From `own`, a model's or gateway's proxy, which has no exceptions; else the `proxy` setting; else the usual variables.
    pub fn new(config: &Config, own: Option<&str>) -> Result<Self> {
        if let Some(own) = own {
            let proxy = parse("proxy", own)?;
            return Ok(Self { http: proxy.clone(), https: proxy, ..Self::default() });
        }
        let variable = |name: &str| config.env.get(&name.to_lowercase()).or_else(|| config.env.get(name));
        let lists = config.settings.no_proxy.iter().cloned().chain(variable("NO_PROXY")).collect::<Vec<_>>().join(",");
        let exceptions = lists.split([',', ' ', ';']).filter(|rule| !rule.is_empty()).map(str::to_lowercase).collect();
        if let Some(setting) = &config.settings.proxy {
            return Ok(Self { exceptions, ..Self::new(config, Some(setting))? });
        }
        let inherited = |name| {
            let found = [name, "ALL_PROXY"].into_iter().find_map(|name| Some((name, variable(name)?)));
            found.map_or(Ok(None), |(name, value)| parse(name, &value))
        };
        Ok(Self { http: inherited("HTTP_PROXY")?, https: inherited("HTTPS_PROXY")?, exceptions, spares_loopback: true })
    }

    /// `None` for a direct connection.
    pub fn for_url(&self, url: &Url) -> Option<&Url> {
        let proxy = if matches!(url.scheme(), "https" | "wss") { &self.https } else { &self.http };
        let is_spared_loopback = self.spares_loopback && is_loopback(url);
        let is_exception = self.exceptions.iter().any(|rule| covers(rule, url));
        if is_spared_loopback || is_exception { None } else { proxy.as_ref() }
    }

    /// Each proxy in use, once.
    pub fn all(&self) -> Vec<&Url> {
        let mut all: Vec<_> = self.https.iter().chain(&self.http).collect();
        all.dedup();
        all
    }
}

/// What a command needs in its environment to connect as Habitus does, in both letter cases.
pub fn proxy_variables(config: &Config) -> Vec<(String, String)> {
    // A malformed proxy is reported by whatever connects, and by `habitus doctor`.
    let proxies = Proxies::new(config, None).unwrap_or_default();
    let text = |proxy: &Option<Url>| proxy.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned());
    let values = [
        ("HTTP_PROXY", text(&proxies.http)),
        ("HTTPS_PROXY", text(&proxies.https)),
        ("ALL_PROXY", text(&proxies.http).filter(|_| proxies.http == proxies.https)),
        ("NO_PROXY", Some(proxies.exceptions.join(",")).filter(|list| !list.is_empty())),
    ];
    let set = values.into_iter().filter_map(|(name, value)| Some((name, value?)));
    set.flat_map(|(name, value)| [(name.to_lowercase(), value.clone()), (name.to_owned(), value)]).collect()
}

/// The error does not quote the address, since it may hold a password.
fn parse(source: &str, address: &str) -> Result<Option<Url>> {
    if ["", "none", "direct", "off", "false"].contains(&address.trim().to_lowercase().as_str()) {
        return Ok(None);
    }
    let url = parse_address(&address.replacen("socks://", "socks5h://", 1));
    url.filter(|url| matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h")).map(Some).with_context(|| {
        format!("`{source}` is not a proxy's address; write it as http://HOST:PORT or socks5h://HOST:PORT")
    })
}

/// A rule is `*`, a network, or an address or domain (with its subdomains) and perhaps a port.
fn covers(rule: &str, url: &Url) -> bool {
    let bare = |host: &str| host.trim_matches(['[', ']', '.', '*']).to_owned();
    let host = bare(url.host_str().unwrap_or_default());
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = rule.parse::<IpNet>().or_else(|_| bare(rule).parse::<IpAddr>().map(IpNet::from)) {
        return address.is_some_and(|address| network.contains(&address));
    }
    let (name, port) = rule.rsplit_once(':').map_or((rule, None), |(name, port)| (name, Some(port)));
    let is_within = |rest: &str| rest.is_empty() || address.is_none() && rest.ends_with('.');
    (name == "*" || host.strip_suffix(&bare(name)).is_some_and(is_within))
        && port.is_none_or(|port| port.parse().ok() == url.port_or_known_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_cover_what_they_name_and_no_more() {
        let cases = [
            ("*", "https://a.test", true),
            ("a.test", "https://a.test", true),
            (".a.test", "https://api.a.test", true),
            ("*.a.test", "https://api.a.test", true),
            ("a.test", "https://nota.test", false),
            ("a.test:443", "https://a.test", true),
            ("a.test:8080", "https://a.test", false),
            ("10.0.0.0/8", "http://10.2.3.4", true),
            ("10.0.0.0/8", "http://11.2.3.4", false),
            ("3.4", "http://10.2.3.4", false),
            ("127.0.0.1:81", "http://127.0.0.1:81", true),
            ("::1", "http://[::1]:9", true),
            ("[::1]:9", "http://[::1]:9", true),
        ];
        for (rule, url, expected) in cases {
            assert_eq!(covers(rule, &url.parse().unwrap()), expected, "{rule} {url}");
        }
    }
}
