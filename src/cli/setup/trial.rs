//! One real call to the main model, as `setup` and `doctor` make.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use habitus_config::settings::ModelSettings;
use habitus_model::{ModelError, Models, embedded};

use crate::agent::{Meter, Question};
use crate::home::OpenHome;

const PURPOSE: &str = "test";

/// A line on the model that answered. The embedded one is only looked at, since opening it may start a download.
pub async fn call(home: &OpenHome, model: &ModelSettings, key: Option<String>, offline: bool) -> Result<String> {
    // A fallback would hide the fault.
    let home = home.adjusted(|settings| {
        settings.model = model.clone();
        settings.fallback = Vec::new();
        settings.purposes = Default::default();
        settings.requests.retries = settings.requests.retries.min(1);
    });
    let models = Arc::new(Models::with_key(home.config.clone(), offline, key));
    let outcome =
        if models.is_embedded().await? { embedded::describe(&home.config)? } else { ask(&home, &models).await? };
    Ok(match models.detection() {
        Some(account) => format!("none is configured, so it uses {account}: {outcome}"),
        None => outcome,
    })
}

async fn ask(home: &OpenHome, models: &Arc<Models>) -> Result<String> {
    let meter = Meter::new(home.clone(), models.clone());
    let model = meter.model_for(PURPOSE, None).await?;
    let info = model.info();
    if let Some(reason) = crate::agent::daily_cap(home, info)? {
        bail!(reason);
    }
    let started = Instant::now();
    let text = include_str!("trial.md").trim_end();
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
