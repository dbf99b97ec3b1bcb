//! The models that this process has opened, each once.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use habitus_config::Config;
use habitus_config::settings::ModelSettings;
use tokio::sync::OnceCell;

use super::endpoint::Endpoint;
use super::presets::EMBEDDED;
use super::remote::Remote;
use super::retry::Retrying;
use super::{Model, choice, embedded, local};
use crate::Listener;

/// For a model that a local server passes on to a hosted one.
const CLOUD_WINDOW: u32 = 128_000;

pub struct Pool {
    pub config: Config,
    pub offline: bool,
    /// Used in place of the stored key.
    pub key: Option<String>,
    pub members: Mutex<Vec<Arc<Member>>>,
}

pub struct Member {
    pub settings: ModelSettings,
    model: OnceCell<Arc<dyn Model>>,
    /// When it last failed, if it has not answered since.
    pub failed: Mutex<Option<Instant>>,
}

impl Pool {
    pub fn member(&self, settings: ModelSettings) -> Arc<Member> {
        let mut members = self.members.lock().unwrap_or_else(PoisonError::into_inner);
        members.iter().find(|member| member.settings == settings).cloned().unwrap_or_else(|| {
            let member = Arc::new(Member { settings, model: OnceCell::new(), failed: Mutex::default() });
            members.push(member.clone());
            member
        })
    }

    pub async fn open(&self, member: &Member, listener: &dyn Listener) -> Result<Arc<dyn Model>> {
        let Member { settings, model, .. } = member;
        if choice::provider(settings) == Some(EMBEDDED) {
            return model
                .get_or_try_init(|| embedded::open(&self.config, settings, self.offline, listener))
                .await
                .cloned();
        }
        if let Some(open) = model.get() {
            return Ok(open.clone());
        }
        let endpoint = Endpoint::new(&self.config, settings, self.offline, self.key.as_deref())?;
        let preset = endpoint.preset;
        let name = model_name(settings, &endpoint).await?;
        let window = match settings.context_length {
            Some(tokens) => Some(tokens.get()),
            None if preset.local && !preset.passes_on(&name) => local::window(&endpoint, &name).await,
            None if preset.local => Some(CLOUD_WINDOW),
            None => Some(preset.context_length),
        };
        let all = &self.config.settings;
        let has_fallback = all.fallback.last().is_some_and(|last| choice::beside(last, &all.model) != *settings);
        let remote = Remote::new(all, settings.clone(), endpoint, name, window.unwrap_or(preset.context_length));
        let opened: Arc<dyn Model> = Arc::new(Retrying { remote, config: self.config.clone(), has_fallback });
        // A server that did not tell its window may only have been down, so it is asked again next time.
        Ok(if window.is_some() { model.get_or_init(|| async { opened }).await.clone() } else { opened })
    }
}

async fn model_name(settings: &ModelSettings, endpoint: &Endpoint) -> Result<String> {
    let written = settings.name.as_deref().map(str::trim).filter(|name| !name.is_empty());
    match written.or(endpoint.preset.model.as_deref()) {
        Some(name) => Ok(name.to_owned()),
        None if endpoint.preset.local => {
            let provider = &endpoint.preset.name;
            let place = endpoint.place();
            let offer = local::offer(endpoint).await;
            let offer = offer
                .with_context(|| format!("cannot reach {provider} at {place}; start it, or check model.base_url"))?;
            let first = offer.models.into_iter().next();
            first.with_context(|| {
                format!("{provider} at {place} has no model that can chat; give it one, or set model.name")
            })
        }
        // A server with one model takes any name, and one with more says that it has no such model.
        None => Ok("default".to_owned()),
    }
}
