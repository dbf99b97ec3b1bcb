//! Hugging Face: its `HF_*` variables, its list of a repository's files, and its clients' cache.
//!
//! The `hf-hub` crate is not used, because as of 1.0.0 it neither resumes nor verifies a download.

use std::path::{Path, PathBuf};
use std::time::Duration;

use habitus_config::{expand_tilde, text};
use habitus_net::describe;
use reqwest::{Client, RequestBuilder, StatusCode, header};
use serde::Deserialize;

const MAX_LISTING_BYTES: usize = 8 << 20;
const MAX_TIMEOUT_SECONDS: f64 = 3600.0;

/// Makes the client when there is something to download, so that a cached model costs no TLS set-up.
pub type Connect = Box<dyn Fn() -> Result<Client, String> + Send + Sync>;

pub struct Hub {
    endpoint: String,
    token: Option<String>,
    offline: bool,
    listing_timeout: Duration,
    pub(super) stall_timeout: Duration,
    /// Where Hugging Face's own clients keep what they fetched. We only read it.
    shared_cache: Option<PathBuf>,
    /// Where our copies go.
    pub(super) store: PathBuf,
    connect: Connect,
}

#[derive(Clone, Debug, Deserialize)]
pub struct RemoteFile {
    pub path: String,
    #[serde(default)]
    pub size: u64,
    lfs: Option<LargeFile>,
}

#[derive(Clone, Debug, Deserialize)]
struct LargeFile {
    oid: String,
}

impl RemoteFile {
    pub fn sha256(&self) -> Option<&str> {
        self.lfs.as_ref().map(|large| large.oid.as_str())
    }
}

impl Hub {
    /// Models are kept in `default_store` unless a variable moves Hugging Face's caches elsewhere.
    pub fn new(variable: &dyn Fn(&str) -> Option<String>, default_store: &Path, connect: Connect) -> Self {
        let path = |name: &str| variable(name).map(|value| expand_tilde(Path::new(&value)));
        let is_on = |name: &str| {
            variable(name).is_some_and(|value| matches!(value.to_lowercase().as_str(), "1" | "on" | "yes" | "true"))
        };
        let timeout = |name: &str| {
            let seconds = variable(name).and_then(|value| value.parse().ok()).filter(|&seconds: &f64| seconds > 0.0);
            Duration::from_secs_f64(seconds.unwrap_or(30.0).min(MAX_TIMEOUT_SECONDS))
        };
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let saved_token = || {
            let file = path("HF_TOKEN_PATH").or_else(|| Some(home.as_ref()?.join("token")))?;
            text::read(&file, 4096).ok().filter(|_| !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        };
        let token = variable("HF_TOKEN").or_else(saved_token).map(|token| token.trim().to_owned());
        let moved = path("HF_ASSETS_CACHE").or_else(|| Some(path("HF_HOME")?.join("assets"))).or(path("HF_HUB_CACHE"));
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()).trim_end_matches('/').into(),
            token: token.filter(|token| !token.is_empty()),
            offline: is_on("HF_HUB_OFFLINE"),
            listing_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            stall_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
            shared_cache: path("HF_HUB_CACHE").or_else(|| Some(home?.join("hub"))),
            store: moved.map_or_else(|| default_store.to_owned(), |folder| folder.join("habitus")),
            connect,
        }
    }

    /// The folder in which another client left the repository's files.
    pub(super) fn snapshot(&self, repository: &str) -> Option<PathBuf> {
        let folder = self.shared_cache.as_ref()?.join(format!("models--{}", repository.replace('/', "--")));
        let commit = text::read(&folder.join("refs/main"), 4096).ok()?;
        Some(folder.join("snapshots").join(commit.trim()))
    }

    fn get(&self, path: &str) -> Result<RequestBuilder, String> {
        if self.offline {
            return Err("it is not in the cache, and --offline or HF_HUB_OFFLINE forbids a download".into());
        }
        // Sizes and ranges count the bytes as they are stored.
        let request =
            (self.connect)()?.get(format!("{}/{path}", self.endpoint)).header(header::ACCEPT_ENCODING, "identity");
        Ok(match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        })
    }

    pub(super) fn file(&self, repository: &str, name: &str) -> Result<RequestBuilder, String> {
        self.get(&format!("{repository}/resolve/main/{name}"))
    }

    /// The files at the top of the repository.
    pub(super) async fn list(&self, repository: &str) -> Result<Vec<RemoteFile>, String> {
        let request = self.get(&format!("api/models/{repository}/tree/main"))?.timeout(self.listing_timeout);
        let mut response = request.send().await.map_err(|error| describe(&error))?;
        if !response.status().is_success() {
            return Err(refusal(response.status()));
        }
        let mut body = Vec::new();
        while body.len() < MAX_LISTING_BYTES
            && let Some(chunk) = response.chunk().await.map_err(|error| describe(&error))?
        {
            body.extend(chunk);
        }
        let files: Vec<RemoteFile> = serde_json::from_slice(&body)
            .map_err(|_| "the hub did not answer with a list of files; check HF_ENDPOINT and the proxy".to_owned())?;
        // These names become paths on our disk.
        Ok(files.into_iter().filter(|file| super::is_plain_name(&file.path)).collect())
    }
}

pub fn refusal(status: StatusCode) -> String {
    let advice = match status.as_u16() {
        401 | 403 => "; check the name, and set HF_TOKEN if the model is private or gated",
        404 => "; check the name, or start it with ./ if it is a path",
        _ => "",
    };
    format!("the hub answered {status}{advice}")
}
