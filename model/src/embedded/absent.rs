//! What a build without the embedded model says when asked for it.

use std::sync::Arc;

use anyhow::{Result, bail};
use habitus_config::Config;
use habitus_config::settings::ModelSettings;

use crate::{Listener, Model};

const ABSENT: &str = "this is the light build, which has no embedded model; choose a provider with `habitus setup`, \
                      start Ollama or llama.cpp, or install the full build";

pub async fn open(_: &Config, _: &ModelSettings, _offline: bool, _: &dyn Listener) -> Result<Arc<dyn Model>> {
    bail!(ABSENT)
}

pub fn describe(_: &Config) -> Result<String> {
    bail!(ABSENT)
}
