//! Which addresses the web tools and the browser may reach, and by what route.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use habitus_config::settings::HostRule;
use habitus_config::{Config, clip};
use habitus_net as net;
use habitus_sandbox::Permissions;
use url::{Host, Url};

use crate::link::Link;
use crate::protocol::{Event, Grant};

const LONGEST_URL: usize = 16_384;
/// Names under these exist only on a machine or its own network.
const LOCAL_DOMAINS: [&str; 7] = ["localhost", "local", "localdomain", "internal", "lan", "home", "home.arpa"];

#[derive(Clone)]
pub struct Guard {
    config: Config,
    is_owner: bool,
    /// If given, no other host is even looked up.
    only: Option<Vec<HostRule>>,
    allow_private: Vec<HostRule>,
}

/// How to reach a host that has passed.
pub enum Route {
    /// Connect to these and no others: a second look-up could give another answer.
    Direct(Vec<SocketAddr>),
    Proxy(Url),
}

/// A host that the owner could allow.
#[derive(Debug)]
struct Refused {
    place: String,
    /// What sort of address it has; `None` if it is outside `web.only`.
    kind: Option<&'static str>,
}

impl std::fmt::Display for Refused {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let place = &self.place;
        match self.kind {
            Some(kind) => {
                write!(out, "refused: {place} is a {kind} address; the owner can list it in `web.allow_private`")
            }
            None => write!(out, "refused: {place} is not among the hosts in `web.only`"),
        }
    }
}

impl std::error::Error for Refused {}

/// Whether the guard forbade the host, as opposed to failing to look it up.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    error.is::<Refused>()
}

/// Tells the front end, if this error is the guard's, so that it can offer to allow the host.
pub fn report_refusal(error: &anyhow::Error, link: &Link) {
    if let Some(Refused { place, .. }) = error.downcast_ref() {
        link.emit(Event::Denied { grant: Grant::Host(place.clone()) });
    }
}

impl Guard {
    pub fn new(config: &Config, is_owner: bool, permissions: &Permissions) -> Self {
        let with_granted = |listed: &[HostRule]| listed.iter().cloned().chain(permissions.hosts()).collect();
        let web = &config.settings.web;
        // An empty `only` means every host.
        let only = (!web.only.is_empty()).then(|| with_granted(&web.only));
        Self { config: config.clone(), is_owner, only, allow_private: with_granted(&web.allow_private) }
    }

    /// All that its decisions depend on.
    pub fn rules(&self) -> impl PartialEq + Send + Sync + use<> {
        let Self { config, is_owner, only, allow_private } = self;
        (serde_json::json!([is_owner, only, allow_private]), net::Proxies::new(config, None).ok())
    }

    /// Lets it reach one more private host, if that is within `web.only`.
    pub fn allow_private(&mut self, host: HostRule) {
        self.allow_private.push(host);
    }

    pub async fn check(&self, url: &Url) -> Result<Route> {
        let scheme = url.scheme();
        ensure!(matches!(scheme, "http" | "https"), "refused: only http and https URLs can be opened, not `{scheme}:`");
        ensure!(url.as_str().len() <= LONGEST_URL, "the URL is longer than the limit of {LONGEST_URL} bytes");
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else { bail!("the URL has no host") };
        let name = host.to_string();
        let within = self.only.as_ref().is_none_or(|only| covers(only, &name, port));
        ensure!(within, Refused { place: format!("{name}:{port}"), kind: None });

        let proxy = net::Proxies::new(&self.config, None)?.for_url(url).cloned();
        let addresses = match host {
            Host::Ipv4(address) => vec![(address, port).into()],
            Host::Ipv6(address) => vec![(address, port).into()],
            Host::Domain(domain) => match tokio::net::lookup_host((domain, port)).await {
                Ok(found) => found.collect(),
                // Behind a proxy, this machine often cannot look up public names at all.
                Err(_) if proxy.is_some() => Vec::new(),
                Err(error) => return Err(error).context(format!("cannot find the host {name}")),
            },
        };
        // A proxy's made-up addresses stand for public hosts, so a guest may use those, if they are listed.
        let is_made_up =
            |address: &SocketAddr| matches!(address.ip(), IpAddr::V4(ip) if matches!(ip.octets(), [198, 18 | 19, ..]));
        let is_trusted =
            self.is_owner || (url.domain().is_some() && !addresses.is_empty() && addresses.iter().all(is_made_up));
        judge(if is_trusted { &self.allow_private } else { &[] }, &name, port, &addresses)?;
        Ok(proxy.map_or(Route::Direct(addresses), Route::Proxy))
    }
}

/// Reads a URL as a model or a person writes it: `example.org/page` means HTTPS.
pub fn parse_url(text: &str) -> Result<Url> {
    let text = text.trim();
    let has_scheme = text.split_once(':').is_some_and(|(scheme, rest)| {
        scheme.chars().all(|c| c.is_ascii_alphabetic() || c == '-') && !rest.starts_with(|c: char| c.is_ascii_digit())
    });
    let parsed = if has_scheme { Url::parse(text) } else { Url::parse(&format!("https://{text}")) };
    parsed.with_context(|| format!("`{}` is not a URL", clip::line(text, 200)))
}

fn covers(rules: &[HostRule], host: &str, port: u16) -> bool {
    rules.iter().any(|rule| rule.covers(host, port))
}

/// One address that is neither public nor listed refuses the whole name.
fn judge(allow_private: &[HostRule], host: &str, port: u16, addresses: &[SocketAddr]) -> Result<()> {
    if covers(allow_private, host, port) {
        return Ok(());
    }
    let mut unlisted = addresses.iter().filter(|address| !covers(allow_private, &address.ip().to_string(), port));
    let kind = match addresses {
        [] => is_local_name(host).then_some("local"),
        _ => unlisted.find_map(|address| special_kind(address.ip())),
    };
    match kind {
        Some(kind) => bail!(Refused { place: format!("{host}:{port}"), kind: Some(kind) }),
        None => Ok(()),
    }
}

fn is_local_name(host: &str) -> bool {
    let host = host.trim_end_matches('.');
    let is_under = |domain: &&str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    !host.contains('.') || LOCAL_DOMAINS.iter().any(is_under)
}

/// What an address is, unless it is an ordinary one on the internet.
fn special_kind(address: IpAddr) -> Option<&'static str> {
    match address {
        IpAddr::V4(address) => special_v4(address),
        IpAddr::V6(address) => special_v6(address),
    }
}

fn special_v4(address: Ipv4Addr) -> Option<&'static str> {
    match address.octets() {
        [0 | 127, ..] => Some("loopback"),
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => Some("private"),
        // The second is Azure's host agent.
        [169, 254, ..] | [168, 63, 129, 16] => Some("link-local"),
        [192, 0, 0 | 2, _] | [192, 88, 99, _] | [198, 18 | 19, ..] | [198, 51, 100, _] | [203, 0, 113, _] => {
            Some("reserved")
        }
        [224..=255, ..] => Some("reserved"),
        _ => None,
    }
}

fn special_v6(address: Ipv6Addr) -> Option<&'static str> {
    let inner = |high: u16, low: u16| special_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => Some("loopback"),
        // IPv4-mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            inner(high, low)
        }
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Some("private"),
        [0xfe80..=0xfebf, ..] => Some("link-local"),
        // Teredo and other protocols' own, then those for documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => Some("reserved"),
        [0x2000..=0x3fff, ..] => None,
        _ => Some("reserved"),
    }
}

/// These only classify: nothing here looks up a name or opens a connection.
#[cfg(test)]
mod tests {
    use super::*;

    fn kind_of(url: &str) -> Option<&'static str> {
        match parse_url(url).unwrap().host().unwrap() {
            Host::Ipv4(address) => special_v4(address),
            Host::Ipv6(address) => special_v6(address),
            Host::Domain(name) => panic!("{name} was not read as an address"),
        }
    }

    #[test]
    fn every_spelling_of_a_special_address_is_known() {
        let loopback = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 0 127.0.0.1. ①②⑦.0.0.1 %31%32%37.0.0.1 \
                        example.org@127.0.0.1 [::1] [::] [::ffff:127.0.0.1] [64:ff9b::7f00:1] [2002:7f00:1::]";
        let private = "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.100.100.200 [fd00:ec2::254] [fec0::1]";
        let link_local = "169.254.169.254 0xa9fea9fe [fe80::1] [::ffff:a9fe:a9fe] 168.63.129.16";
        let reserved =
            "198.18.0.1 192.0.0.192 224.0.0.1 255.255.255.255 [ff02::1] [::10.0.0.1] [2001::1] [64:ff9b:1::1]";
        let public = "1.1.1.1 172.15.255.255 172.32.0.0 100.128.0.0 198.20.0.0 [2606:4700::1111] [64:ff9b::101:101]";
        let kinds = [Some("loopback"), Some("private"), Some("link-local"), Some("reserved"), None];
        for (hosts, kind) in [loopback, private, link_local, reserved, public].into_iter().zip(kinds) {
            hosts.split_whitespace().for_each(|host| assert_eq!(kind_of(&format!("http://{host}/")), kind, "{host}"));
        }
    }

    #[test]
    fn wrapping_an_address_in_ipv6_changes_nothing_and_std_agrees() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..50_000 {
            let address = Ipv4Addr::from_bits(random.u32(..));
            let kind = special_v4(address);
            assert_eq!(special_v6(address.to_ipv6_mapped()), kind);
            assert!(special_v6(address.to_ipv6_compatible()).is_some());
            let special = address.is_private() || address.is_loopback() || address.is_link_local();
            assert!(kind.is_some() || !(special || address.is_multicast() || address.is_documentation()), "{address}");
        }
    }

    #[test]
    fn a_name_passes_only_if_all_of_its_addresses_do() {
        let passes = |rule: &str, host: &str, addresses: &[&str]| {
            let addresses: Vec<_> = addresses.iter().map(|text| SocketAddr::new(text.parse().unwrap(), 443)).collect();
            judge(&[rule.to_owned().try_into().unwrap()], host, 443, &addresses).is_ok()
        };
        assert!(passes("198.18.0.0/15", "example.org", &["198.18.3.4", "1.1.1.1"]));
        assert!(!passes("198.18.0.0/15", "example.org", &["1.1.1.1", "10.0.0.1"]));
        assert!(passes("nas.lan", "nas.lan", &["10.0.0.1"]));
        assert!(!passes("nas.lan:80", "nas.lan", &["10.0.0.1"]));
        // With no address, only a proxy will know, so the name itself is judged.
        assert!(passes("nas.lan", "example.org", &[]) && passes("nas.lan", "example.milan", &[]));
        for host in ["intranet", "a.localhost", "metadata.google.internal.", "printer.local"] {
            assert!(!passes("nas.lan", host, &[]), "{host}");
        }
    }

    #[test]
    fn a_url_without_a_scheme_is_https() {
        for (given, read) in [
            (" example.org/a?b=c:d ", "https://example.org/a?b=c:d"),
            ("localhost:3000", "https://localhost:3000/"),
            ("HTTP://Example.org", "http://example.org/"),
            ("file:///etc/hosts", "file:///etc/hosts"),
        ] {
            assert_eq!(parse_url(given).unwrap().as_str(), read);
        }
    }
}
