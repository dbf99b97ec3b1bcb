//! What a build without the embedded model says when asked for it.

use std::sync::Arc;

use anyhow::{Result, bail};
use habitus_config::Config;
use habitus_config::settings::ModelSettings;

use crate::Model;

const ABSENT: &str = "this is the light build, which has no embedded model; choose a provider with `habitus setup`, \
                      start Ollama or llama.cpp, or install the full build";

pub fn open(_: &Config, _: &ModelSettings, _offline: bool) -> Result<Arc<dyn Model>> {
    bail!(ABSENT)
}

pub fn describe(_: &Config) -> Result<String> {
    bail!(ABSENT)
}
