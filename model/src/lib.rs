//! Wire formats, retries, fallback, prices and the embedded model.
//!
//! Internal to Habitus: nothing here is a stable API.
#![doc(hidden)]

mod choice;
mod contract;
mod detect;
mod draft;
pub mod embedded;
mod endpoint;
mod fallback;
mod fault;
mod learnt;
mod listener;
mod local;
mod plain_calls;
mod pool;
pub mod presets;
mod prices;
mod prose;
mod remote;
mod retry;
mod sse;
mod wire;

use std::sync::Arc;

use anyhow::Result;
pub use choice::other_models;
pub use contract::{Model, ModelError, ModelInfo, Reply, Request, Stop};
use detect::Detected;
use fallback::Chain;
use habitus_config::Config;
use habitus_config::settings::ModelSettings;
pub use listener::{Listener, Nobody, Update};
use pool::Pool;
use tokio::sync::OnceCell;

/// Finds the model for a purpose. Making one costs nothing, and contacts nobody.
pub struct Models {
    pool: Arc<Pool>,
    detected: OnceCell<Detected>,
}

impl Models {
    pub fn new(config: Config, offline: bool) -> Self {
        Self::with_key(config, offline, None)
    }

    /// For trying a key before it is stored.
    pub fn with_key(config: Config, offline: bool, key: Option<String>) -> Self {
        Self { pool: Arc::new(Pool { config, offline, key, members: Default::default() }), detected: OnceCell::new() }
    }

    /// Whether every model that is not on this machine is refused.
    pub fn is_offline(&self) -> bool {
        self.pool.offline
    }

    /// The model's name for display, without contacting anyone. Empty until a model has been detected.
    pub fn configured_name(&self) -> String {
        let main = self.detected.get().map_or(&self.pool.config.settings.model, |detected| &detected.settings);
        let provider = choice::provider(main);
        let usual = || presets::find(provider?)?.model.as_deref();
        main.name.as_deref().or_else(usual).or(provider).unwrap_or_default().to_owned()
    }

    /// The model set for `purpose`, else `choice` (what was typed after `/model`), else the configured or detected
    /// one; with its retries and fallbacks. Asking again is cheap. `listener` is told of a model that was detected.
    pub async fn get(&self, purpose: &str, choice: Option<&str>, listener: &dyn Listener) -> Result<Arc<dyn Model>> {
        let all = &self.pool.config.settings;
        let own = all.purposes.iter().find(|(name, _)| name.eq_ignore_ascii_case(purpose)).map(|(_, own)| own.clone());
        let entry = own.or_else(|| choice.map(|choice| choice::typed(choice, all))).unwrap_or_default();
        // An entry that says where its model is needs nothing to be detected.
        let main = if choice::provider(&entry).is_some() { &all.model } else { self.main(listener).await? };
        let mut members = vec![self.pool.member(choice::beside(&entry, main))];
        let first = self.pool.open(&members[0], listener).await?;
        for fallback in &all.fallback {
            let fallback = self.pool.member(choice::beside(fallback, main));
            if !members.iter().any(|member| Arc::ptr_eq(member, &fallback)) {
                members.push(fallback);
            }
        }
        Ok(if members.len() == 1 { first } else { Arc::new(Chain { pool: self.pool.clone(), first, members }) })
    }

    /// Whether the configured or detected model is the embedded one, which is not opened to find out.
    pub async fn is_embedded(&self) -> Result<bool> {
        Ok(choice::provider(self.main(&Nobody).await?) == Some(presets::EMBEDDED))
    }

    /// Which model was detected and why, if one was.
    pub fn detection(&self) -> Option<&str> {
        self.detected.get().map(|detected| detected.account.as_str())
    }

    async fn main(&self, listener: &dyn Listener) -> Result<&ModelSettings> {
        let Pool { config, offline, .. } = &*self.pool;
        if choice::provider(&config.settings.model).is_some() {
            return Ok(&config.settings.model);
        }
        let detect = async || {
            let detected = detect::detect(config, *offline).await?;
            listener.update(Update::Notice(format!(
                "Using {}. Run `habitus setup` to choose another model.",
                detected.account
            )));
            anyhow::Ok(detected)
        };
        Ok(&self.detected.get_or_try_init(detect).await?.settings)
    }
}
