//! One real call to a model, as `setup` and `doctor` make.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use habitus_config::Settings;
use habitus_config::settings::ModelSettings;
use habitus_model::{ModelError, Models, embedded};

use crate::agent::{Meter, Question};
use crate::cli::Global;
use crate::home::OpenHome;

const PURPOSE: &str = "test";

/// A line on the model that answered. The embedded one is only looked at, since opening it may start a download.
pub async fn run(home: &OpenHome, model: &ModelSettings, key: Option<String>, global: Global) -> Result<String> {
    let mut settings = Settings::clone(&home.config.settings);
    settings.model = model.clone();
    // Another model in its place would hide the fault.
    settings.fallback.clear();
    settings.purposes.clear();
    settings.requests.retries = settings.requests.retries.min(1);
    let config = home.config.with_settings(settings);
    let models = Arc::new(Models::with_key(config.clone(), global.offline, key));
    let outcome = if models.is_embedded().await? { embedded::describe(&config)? } else { ask(home, &models).await? };
    Ok(match models.detection() {
        Some(account) => format!("none is configured, so it uses {account}: {outcome}"),
        None => outcome,
    })
}

async fn ask(home: &OpenHome, models: &Arc<Models>) -> Result<String> {
    let meter = Meter::new(home.clone(), models.clone());
    let model = meter.model_for(PURPOSE, None).await?;
    let info = model.info();
    if let Some(reason) = meter.daily_cap(info)? {
        bail!(reason);
    }
    let started = Instant::now();
    let text = include_str!("model_test.md").trim_end();
    match meter.ask(Question { purpose: PURPOSE, text, max_output: Some(16), ..Question::default() }).await {
        Err(error) if error.is::<ModelError>() => Err(error),
        // Even a reply that ran on to its limit shows that the model works.
        _ => Ok(format!(
            "{} ({}) answered in {:.1} s, and has a window of {} tokens",
            info.name,
            info.provider,
            started.elapsed().as_secs_f32(),
            info.context_length
        )),
    }
}
