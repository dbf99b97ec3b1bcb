//! The daily caps on spending.

use anyhow::Result;
use habitus_model::ModelInfo;

use crate::home::OpenHome;

/// Why no more may be spent on this model today, if that is so.
pub fn daily_cap(home: &OpenHome, model: &ModelInfo) -> Result<Option<String>> {
    let budget = &home.config.settings.budget;
    let (usd, tokens) = home.journal.spent_on(&home.config.now().date().to_string(), &model.name)?;
    let cap = match budget.daily_usd {
        _ if model.free => return Ok(None),
        Some(cap) if usd >= cap.0 => format!("${} (budget.daily_usd)", cap.0),
        _ if !model.priced && tokens >= budget.daily_tokens => {
            format!("{} tokens for {}, whose price is unknown (budget.daily_tokens)", budget.daily_tokens, model.name)
        }
        _ => return Ok(None),
    };
    Ok(Some(format!("today's spending has reached the cap of {cap}; raise it, or wait until midnight")))
}
