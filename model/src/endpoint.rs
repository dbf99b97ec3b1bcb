//! A model's settings and its provider's preset, resolved into where requests go and how they are signed.

use anyhow::{Context, Result, bail, ensure};
use habitus_config::Config;
use habitus_config::settings::{Api, ModelSettings};
use habitus_net::{self as net, Proxies};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::presets::{self, Preset};

/// Still served, and the only version that compatible servers know.
const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct ApiKey {
    /// The variable that it came from.
    pub variable: String,
    pub value: String,
}

pub struct Endpoint {
    pub preset: &'static Preset,
    pub api: Api,
    pub base: Url,
    pub proxy: Option<Url>,
    pub headers: HeaderMap,
    pub key: Option<ApiKey>,
    pub client: reqwest::Client,
}

impl Endpoint {
    /// `key` stands in for the stored one.
    pub fn new(config: &Config, settings: &ModelSettings, offline: bool, key: Option<&str>) -> Result<Self> {
        let preset = presets::require(settings.provider.as_deref().unwrap_or(presets::CUSTOM))?;
        let api = settings.api.unwrap_or(preset.api);
        let base = base_url(config, settings, preset, api)?;
        let is_here = net::is_loopback(&base);
        let runs_here = is_here && !preset.forwards_to_cloud(settings.name.as_deref().unwrap_or_default());
        ensure!(
            !offline || runs_here,
            "{} at {} is a remote model, which --offline refuses; use a local server, or `--model embedded`",
            preset.name,
            net::shown(&base)
        );
        let is_local_by_default = preset.local && settings.proxy.is_none();
        let proxy = if is_here && (offline || is_local_by_default) {
            None
        } else {
            Proxies::new(config, settings.proxy.as_deref())?.for_url(&base).cloned()
        };
        let key = find_key(config, settings, preset, key)?;
        let headers = headers(settings, api, key.as_ref())?;
        let client = net::client_for(&base, proxy.as_ref())?;
        Ok(Self { preset, api, base, proxy, headers, key, client })
    }

    /// `path` below the base URL, whose query is kept.
    pub fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/')));
        url
    }

    /// As messages name it.
    pub fn shown_address(&self) -> String {
        let through = self.proxy.as_ref().map(|proxy| format!(" through the proxy {}", net::shown(proxy)));
        net::shown(&self.base) + &through.unwrap_or_default()
    }
}

pub fn route(api: Api) -> &'static str {
    match api {
        Api::ChatCompletions => "chat/completions",
        Api::Responses => "responses",
        Api::AnthropicMessages => "messages",
    }
}

/// `OLLAMA_HOST`, which may leave out the scheme, the host or the port.
pub fn ollama_host(config: &Config) -> Option<String> {
    let host = config.env.get("OLLAMA_HOST")?.trim().trim_end_matches('/').to_owned();
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.starts_with(|c: char| c.is_ascii_digit()));
    if host.starts_with(':') {
        return Some(format!("localhost{host}"));
    }
    let is_complete = host.contains('/') || (has_port && !host.ends_with(']'));
    Some(if is_complete { host } else { format!("{host}:11434") })
}

fn base_url(config: &Config, settings: &ModelSettings, preset: &Preset, api: Api) -> Result<Url> {
    // Beside such a variable, the key is for that address and not for the provider's own.
    let from_environment = || match preset.name.as_str() {
        "ollama" => ollama_host(config),
        name => config.env.get(&format!("{}_BASE_URL", name.to_uppercase())).filter(|_| !preset.keys.is_empty()),
    };
    let written = settings.base_url.clone().or_else(from_environment).or_else(|| preset.base_url.clone());
    let written = written.context("a custom provider needs its address: `habitus config set model.base_url URL`")?;
    let mut url = net::parse_address(&written)
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .context("base_url is not a web address; write it as http://HOST:PORT/v1 or https://HOST/v1")?;
    // People paste the whole route, or leave out the version as Anthropic's and Ollama's own clients do.
    let path = url.path().trim_end_matches('/');
    let path = match path.strip_suffix(route(api)).and_then(|rest| rest.strip_suffix('/')) {
        Some(base) => base.to_owned(),
        None if (api == Api::AnthropicMessages || preset.local) && !path.ends_with("/v1") => format!("{path}/v1"),
        None => path.to_owned(),
    };
    url.set_path(&path);
    Ok(url)
}

fn find_key(config: &Config, settings: &ModelSettings, preset: &Preset, given: Option<&str>) -> Result<Option<ApiKey>> {
    let names = settings.api_key_env.as_ref().map_or(&preset.keys[..], std::slice::from_ref);
    let Some(first) = names.first() else { return Ok(None) };
    let value = |name: &str| given.map(str::to_owned).or_else(|| config.env.get(name));
    let found =
        names.iter().find_map(|name| Some(ApiKey { variable: name.clone(), value: value(name)?.trim().to_owned() }));
    // A stand-in for the provider, at another address, may need no key.
    let is_optional = settings.api_key_env.is_none() && settings.base_url.is_some();
    if found.is_some() || is_optional {
        return Ok(found);
    }
    if first.len() > 40 || !first.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        bail!("api_key_env must name a variable, such as MY_KEY; store the key with `habitus config set MY_KEY …`");
    }
    bail!("{} needs a key, and {first} is not set; run `habitus setup`, or `habitus config set {first} …`", preset.name)
}

fn headers(settings: &ModelSettings, api: Api, key: Option<&ApiKey>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert("content-type", HeaderValue::from_static("application/json"));
    if api == Api::AnthropicMessages {
        headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
    }
    if let Some(ApiKey { variable, value: key }) = key {
        let (name, value) = match api {
            Api::AnthropicMessages => ("x-api-key", key.clone()),
            _ => ("authorization", format!("Bearer {key}")),
        };
        let mut value = (HeaderValue::from_str(&value).ok().filter(|_| key.is_ascii()))
            .with_context(|| format!("{variable} holds characters that no key has; paste it again"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    for (name, value) in &settings.headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_str(value).ok());
        let (name, value) = header.with_context(|| format!("`{name}` under `headers` is not a valid HTTP header"))?;
        headers.insert(name, value);
    }
    Ok(headers)
}
