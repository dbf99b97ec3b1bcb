//! What one turn, with all its subagents, may spend.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use habitus_config::settings::BudgetSettings;
use habitus_memory::journal::Usage;

/// The model is warned once this share of any limit is used.
const WARN_AT: f64 = 0.8;
/// Dollars are compared in millionths.
const MICRO: f64 = 1e6;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub steps: u32,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

impl From<&BudgetSettings> for Limits {
    fn from(settings: &BudgetSettings) -> Self {
        Self { steps: settings.steps.get(), tokens: settings.tokens, usd: settings.usd.map(|amount| amount.0) }
    }
}

pub struct Budget {
    limits: Limits,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    steps: u32,
    subagents: u32,
    usage: Usage,
    known_usd: f64,
}

impl Budget {
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, spent: Mutex::default() })
    }

    /// Reserves a step, or says which limit forbids it.
    pub(super) fn take_step(&self) -> Result<(), String> {
        let mut spent = self.spent();
        let Limits { steps, tokens, usd } = self.limits;
        if spent.steps >= steps {
            return Err(format!("the limit of {steps} steps was reached (budget.steps)"));
        }
        if let Some(tokens) = tokens.filter(|limit| spent.usage.tokens() >= *limit) {
            return Err(format!("the budget of {tokens} tokens was spent (budget.tokens)"));
        }
        // A limit of nothing still allows a model that costs nothing.
        if let Some(usd) = usd.filter(|limit| spent.known_usd >= *limit && spent.known_usd > 0.0) {
            return Err(format!("the budget of ${usd} was spent (budget.usd)"));
        }
        spent.steps += 1;
        Ok(())
    }

    /// Gives back a step for which no model did any work.
    pub(super) fn refund_step(&self) {
        let mut spent = self.spent();
        spent.steps = spent.steps.saturating_sub(1);
    }

    /// Reserves `count` subagents, unless that would make more than `most`.
    pub fn take_subagents(&self, count: u32, most: u32) -> bool {
        let mut spent = self.spent();
        let allowed = spent.subagents.saturating_add(count) <= most;
        if allowed {
            spent.subagents += count;
        }
        allowed
    }

    pub(super) fn charge(&self, usage: &Usage) {
        let mut spent = self.spent();
        spent.usage.add(usage);
        spent.known_usd += usage.usd.unwrap_or(0.0);
    }

    /// What is left of the limit that is nearly used up, if one is.
    pub(super) fn running_low(&self) -> Option<String> {
        let spent = self.spent();
        if let Some(left) = nearly_used_up(spent.steps.into(), self.limits.steps.into()) {
            // The step that has just been reserved is still to come.
            return Some(format!("{} steps", left + 1.0));
        }
        if let Some(limit) = self.limits.tokens
            && let Some(left) = nearly_used_up(spent.usage.tokens() as f64, limit as f64)
        {
            return Some(format!("{left} tokens"));
        }
        let left = nearly_used_up(spent.known_usd * MICRO, self.limits.usd? * MICRO)?;
        Some(format!("${:.2}", left / MICRO))
    }

    pub fn usage(&self) -> Usage {
        self.spent().usage
    }

    fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What is left, if that is little. Both amounts count whole units.
fn nearly_used_up(used: f64, limit: f64) -> Option<f64> {
    let threshold = (limit * WARN_AT).floor().max(limit / 2.0);
    (used > 0.0 && used >= threshold).then_some((limit - used).max(0.0))
}
