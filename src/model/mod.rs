//! Wire formats, retries, fallback, prices and the embedded model.

mod caps;
mod choice;
mod contract;
mod detect;
mod draft;
pub mod embedded;
mod endpoint;
mod fallback;
mod fault;
mod learnt;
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
use habitus_config::settings::ModelSettings;
use tokio::sync::OnceCell;

pub use caps::daily_cap;
pub use choice::other_models;
pub use contract::{Model, ModelError, ModelInfo, Reply, Request, Stop};

use crate::home::OpenHome;
use crate::link::Link;
use detect::Detected;
use fallback::Chain;
use pool::Pool;

/// Finds the model for a purpose. Making one costs nothing, and contacts nobody.
pub struct Models {
    pool: Arc<Pool>,
    detected: OnceCell<Detected>,
}

impl Models {
    pub fn new(home: OpenHome, offline: bool) -> Self {
        Self::with_key(home, offline, None)
    }

    /// For trying a key before it is stored.
    pub fn with_key(home: OpenHome, offline: bool, key: Option<String>) -> Self {
        Self { pool: Arc::new(Pool { home, offline, key, members: Default::default() }), detected: OnceCell::new() }
    }

    /// Whether every model that is not on this machine is refused.
    pub fn is_offline(&self) -> bool {
        self.pool.offline
    }

    /// The model's name for display, without contacting anyone. Empty until a model has been detected.
    pub fn configured_name(&self) -> String {
        let main = self.detected.get().map_or(&self.pool.home.settings.model, |detected| &detected.settings);
        let provider = choice::provider(main);
        let usual = || presets::find(provider?)?.model.as_deref();
        main.name.as_deref().or_else(usual).or(provider).unwrap_or_default().to_owned()
    }

    /// The model set for `purpose`, else `choice` (what was typed after `/model`), else the configured or detected
    /// one; with its retries and fallbacks. Asking again is cheap. `link` is told of a model that was detected.
    pub async fn get(&self, purpose: &str, choice: Option<&str>, link: &Link) -> Result<Arc<dyn Model>> {
        let all = &self.pool.home.settings;
        let own = all.purposes.iter().find(|(name, _)| name.eq_ignore_ascii_case(purpose)).map(|(_, own)| own.clone());
        let entry = own.or_else(|| choice.map(|choice| choice::typed(choice, all))).unwrap_or_default();
        // An entry that says where its model is needs nothing to be detected.
        let main = if choice::provider(&entry).is_some() { &all.model } else { self.main(link).await? };
        let mut members = vec![self.pool.member(choice::beside(&entry, main))];
        let first = self.pool.open(&members[0], link).await?;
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
        Ok(choice::provider(self.main(&Link::detached()).await?) == Some(presets::EMBEDDED))
    }

    /// Which model was detected and why, if one was.
    pub fn detection(&self) -> Option<&str> {
        self.detected.get().map(|detected| detected.account.as_str())
    }

    async fn main(&self, link: &Link) -> Result<&ModelSettings> {
        let Pool { home, offline, .. } = &*self.pool;
        if choice::provider(&home.settings.model).is_some() {
            return Ok(&home.settings.model);
        }
        let detect = async || {
            let detected = detect::detect(home, *offline).await?;
            link.notice(format!("Using {}. Run `habitus setup` to choose another model.", detected.account));
            anyhow::Ok(detected)
        };
        Ok(&self.detected.get_or_try_init(detect).await?.settings)
    }
}
