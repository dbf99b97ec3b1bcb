//! Wire formats, retries, fallback, prices and the embedded model.

mod contract;
mod embedded;

use std::sync::Arc;

use anyhow::Result;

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
        String::new()
    }

    /// The model set for `purpose`, else `choice` (what was typed after `/model`), else the configured or detected
    /// one; with its retries and fallbacks. Asking again is cheap. `link` is told of a model that was detected.
    pub async fn get(&self, _purpose: &str, _choice: Option<&str>, _link: &Link) -> Result<Arc<dyn Model>> {
        anyhow::bail!("no model is configured")
    }
}
