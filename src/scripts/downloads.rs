//! `web_extract` as a script gets it: the download itself, from the hosts that the script may reach.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use habitus_memory::OWNER;
use regex::Regex;
use url::Url;

use super::Desk;
use crate::tools::web;

/// A run's downloads are kept in memory, for the links in them and for its proof.
const TOTAL_LIMIT: usize = 200 << 20;

/// `host:port`
pub fn host_of(url: &Url) -> Option<String> {
    Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
}

pub fn links_in(text: &str) -> impl Iterator<Item = &str> {
    static LINK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"https?://[^\s<>"'`|\\)\]}，。]+"#).unwrap());
    LINK.find_iter(text).map(|link| link.as_str().trim_end_matches(['.', ',', ';', ':', '!', '?', '*']))
}

impl Desk {
    pub(super) async fn download(&mut self, address: &str) -> Result<Vec<u8>> {
        let url = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let (host, url) = url
            .and_then(|url| Some((host_of(&url)?, url)))
            .with_context(|| format!("`{address}` is not an http or https URL"))?;
        let is_known = self.reach.hosts.as_ref().is_none_or(|hosts| hosts.contains(&host));
        if !is_known && !self.was_linked(address.trim()) {
            bail!(self.overstep(format!("it reached for {host}, which the agent did not")));
        }
        let body = match self.reach.replay.get(url.as_str()) {
            Some(recorded) => recorded.clone(),
            None => self.fetch(&url, &host, is_known).await?,
        };
        let total = self.log.downloads.values().map(Vec::len).sum::<usize>() + body.len();
        ensure!(total <= TOTAL_LIMIT, "a run downloads at most {} MB", TOTAL_LIMIT >> 20);
        self.log.hosts.extend(is_known.then_some(host));
        self.log.downloads.insert(url.into(), body.clone());
        Ok(body)
    }

    async fn fetch(&mut self, url: &Url, host: &str, is_known: bool) -> Result<Vec<u8>> {
        // A link that was only found on the way is followed as a stranger would: public addresses, no credentials.
        let mut fetcher = web::fetcher(&self.home, is_known && self.place.person == OWNER, &Default::default());
        // A proof's hosts are those that the agent reached, if need be with `curl`, which may use the private network.
        if is_known
            && self.reach.hosts.is_some()
            && let Ok(rule) = host.to_owned().try_into()
        {
            fetcher.guard.allow_private(rule);
        }
        fetcher.guard.check(url).await.inspect_err(|error| {
            if !format!("{error:#}").contains("refused") {
                self.log.outage = Some(format!("{host} is down: {error:#}"));
            }
        })?;
        let (trouble, passes) = match fetcher.fetch(url.clone()).await {
            Ok(download) if download.status.is_success() => return Ok(download.body),
            Ok(download) => {
                (format!("HTTP {}", download.status), matches!(download.status.as_u16(), 408 | 429 | 500..))
            }
            Err(error) => (format!("{error:#}"), true),
        };
        if is_known {
            let slot = if passes { &mut self.log.outage } else { &mut self.log.lost_source };
            *slot =
                Some(format!("{} {}: {trouble}", habitus_net::shown(url), if passes { "is down" } else { "failed" }));
        }
        bail!("{}: {trouble}", habitus_net::shown(url))
    }

    fn was_linked(&self, address: &str) -> bool {
        self.log.downloads.values().any(|body| {
            let text = String::from_utf8_lossy(body).replace("\\/", "/").replace("&amp;", "&");
            links_in(&text).any(|link| link == address)
        })
    }
}
