//! What a build without the embedded model says when asked for it.

use std::sync::Arc;

use anyhow::{Result, bail};
use habitus_config::settings::ModelSettings;

use crate::home::OpenHome;
use crate::link::Link;
use crate::model::Model;

const ABSENT: &str = "this is the light build, which has no embedded model; choose a provider with `habitus setup`, \
                      start Ollama or llama.cpp, or install the full build";

pub async fn open(_: &OpenHome, _: &ModelSettings, _offline: bool, _: &Link) -> Result<Arc<dyn Model>> {
    bail!(ABSENT)
}

pub fn describe(_: &OpenHome) -> Result<String> {
    bail!(ABSENT)
}
