//! A request that has passed the guard.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use habitus_memory::OWNER;
use habitus_memory::journal::Session;
use serde_json::{Map, Value};

use super::Api;
use super::failure::{Failure, Outcome};
use crate::home::OpenHome;

const LONGEST_PERSON: usize = 200;

pub struct Call {
    pub api: Arc<Api>,
    pub home: OpenHome,
    /// The values of the path's `{…}` parts, in order.
    pub path: Vec<String>,
    pub headers: HeaderMap,
    /// Of the kinds that the route lists, with all that it needs.
    pub fields: Map<String, Value>,
    pub body: Bytes,
    /// The connection, for a route that takes it over.
    pub upgrade: Option<hyper::upgrade::OnUpgrade>,
}

impl Call {
    /// Does work that may wait for a lock or the disk.
    pub async fn blocking<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let permit = self.api.threads.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(&self)
        });
        let crashed = |_| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the request crashed, which is a bug");
        done.await.map_err(crashed)?
    }

    pub fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.field(name).as_str()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.field(name) == true
    }

    pub fn limit(&self, default: u32) -> u32 {
        self.field("limit").as_u64().map_or(default, |limit| limit.try_into().unwrap_or(u32::MAX))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
    }

    /// The path's first value.
    pub fn subject(&self) -> &str {
        self.path.first().map_or("", String::as_str)
    }

    /// The path's last value.
    pub fn number<T: FromStr>(&self) -> Outcome<T> {
        let text = self.path.last().map_or("", String::as_str);
        text.parse().map_err(|_| Failure::new(StatusCode::NOT_FOUND, format!("`{text}` is not a number")))
    }

    pub fn person(&self) -> Outcome<&str> {
        let name = self.text("person").unwrap_or(OWNER).trim();
        let fits = (1..=LONGEST_PERSON).contains(&name.len()) && !name.contains(char::is_control);
        fits.then_some(name).ok_or_else(|| Failure::bad(format!("`person` is 1 to {LONGEST_PERSON} bytes on one line")))
    }

    pub fn session(&self, id: &str) -> Outcome<Session> {
        if id.is_empty() {
            return Err(Failure::bad("a session's id cannot be empty"));
        }
        self.home.journal.find_session(id).map_err(Failure::blaming(StatusCode::NOT_FOUND))
    }

    /// Where sessions work unless they are told otherwise.
    pub fn workspace(&self) -> Outcome<PathBuf> {
        if let Some(chosen) = &self.home.config.settings.http.workdir {
            return folder(chosen, "http.workdir");
        }
        // Folders under jobs/ are the only ones in the home that the sandbox lets a session write to.
        let own = self.home.config.paths.jobs().join("http");
        Ok(std::fs::create_dir_all(&own).and_then(|()| own.canonicalize()).map_err(anyhow::Error::from)?)
    }
}

/// A relative path would depend on where the daemon happened to be started.
pub fn folder(path: &Path, field: &str) -> Outcome<PathBuf> {
    let whole = Some(habitus_config::expand_tilde(path)).filter(|path| path.is_absolute() && path.is_dir());
    let real = whole.and_then(|path| path.canonicalize().ok());
    real.ok_or_else(|| {
        Failure::bad(format!("`{field}` must be the full path of a folder, and {} is not", path.display()))
    })
}
