//! Wire formats, retries, fallback, prices and the embedded model.

mod contract;
mod draft;
mod embedded;
mod endpoint;
mod fault;
mod presets;
mod prices;
mod remote;
mod retry;
mod sse;
mod wire;

use std::sync::Arc;

use anyhow::{Context, Result};

pub use contract::{Model, ModelError, ModelInfo, Reply, Request, Stop};

use crate::home::OpenHome;
use crate::link::Link;

/// Finds the model for a purpose. Making one costs nothing, and contacts nobody.
pub struct Models {
    home: OpenHome,
    offline: bool,
}

impl Models {
    pub fn new(home: OpenHome, offline: bool) -> Self {
        Self { home, offline }
    }

    /// The model's name for display, without contacting anyone. Empty until a model has been detected.
    pub fn configured_name(&self) -> String {
        self.home.settings.model.name.clone().unwrap_or_default()
    }

    /// The model set for `purpose`, else `choice` (what was typed after `/model`), else the configured or detected
    /// one; with its retries and fallbacks. Asking again is cheap. `link` is told of a model that was detected.
    pub async fn get(&self, purpose: &str, choice: Option<&str>, _link: &Link) -> Result<Arc<dyn Model>> {
        let all = &self.home.settings;
        let mut settings = all.model.clone();
        let own = all.purposes.get(purpose).and_then(|own| own.name.as_deref());
        let name = own.or(choice).or(settings.name.as_deref()).context("no model is configured")?.to_owned();
        settings.name = Some(name.clone());
        let endpoint = endpoint::Endpoint::new(&self.home, &settings, self.offline)?;
        let window = settings.context_length.map_or(endpoint.preset.context_length, u32::from);
        let remote = remote::Remote::new(all, settings, endpoint, name, window);
        Ok(Arc::new(retry::Retrying { remote, home: self.home.clone(), has_fallback: false }))
    }
}
