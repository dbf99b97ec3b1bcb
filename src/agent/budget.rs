//! What one turn, with all its subagents, may spend.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use habitus_config::settings::BudgetSettings;
use habitus_memory::journal::Usage;

/// The model is warned once this share of any limit is used.
const WARN_AT: f64 = 0.8;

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
        spent.subagents += if allowed { count } else { 0 };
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
        let left = |used: f64, limit: f64| {
            (used > 0.0 && used >= (limit * WARN_AT).floor().max(limit * 0.5)).then_some((limit - used).max(0.0))
        };
        let steps = left(spent.steps.into(), self.limits.steps.into()).map(|left| format!("{} steps", left + 1.0));
        let tokens = self.limits.tokens.and_then(|limit| left(spent.usage.tokens() as f64, limit as f64));
        let usd = self.limits.usd.and_then(|limit| left(spent.known_usd * 1e6, limit * 1e6));
        steps.or(tokens.map(|left| format!("{left} tokens"))).or(usd.map(|left| format!("${:.2}", left / 1e6)))
    }

    pub fn usage(&self) -> Usage {
        self.spent().usage
    }

    fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
