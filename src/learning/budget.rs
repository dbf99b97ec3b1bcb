//! The outer loop's own daily budget.

use anyhow::Result;
use habitus_model::ModelInfo;

use crate::agent::Meter;
use crate::home::OpenHome;

/// The outer loop has spent what it may today. The task is not at fault, so it is put off and not failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OverBudget(String);

pub fn check_budget(home: &OpenHome, meter: &Meter, model: &ModelInfo) -> Result<()> {
    if let Some(reason) = meter.daily_cap(model)? {
        return Err(OverBudget(reason).into());
    }
    let sql = "SELECT total(input - cached + output) FROM spending WHERE day = ? AND purpose IN ('review', 'merge', 'judge', 'doctor', 'rehearse')";
    let today = home.config.now().date().to_string();
    let spent: f64 = home.db.read(|connection| Ok(connection.query_row(sql, [today], |row| row.get(0))?))?;
    match home.config.settings.learning.daily_tokens {
        most if spent >= most as f64 => {
            Err(OverBudget(format!("learning has used its {most} tokens for today (learning.daily_tokens)")).into())
        }
        _ => Ok(()),
    }
}
