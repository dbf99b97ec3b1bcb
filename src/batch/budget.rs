//! A batch's total budget.

use habitus_memory::journal::Usage;

#[derive(Clone, Copy, Default)]
pub struct TotalBudget {
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

#[derive(Clone, Copy, Default)]
pub struct Spent {
    /// Those that used any tokens.
    pub runs: u32,
    pub tokens: u64,
    pub usd: f64,
}

impl Spent {
    pub fn add(&mut self, usage: &Usage) {
        self.runs += u32::from(usage.tokens() > 0);
        self.tokens = self.tokens.saturating_add(usage.tokens());
        self.usd += usage.usd.unwrap_or(0.0);
    }
}

impl TotalBudget {
    /// Whether nothing is left. A limit of no dollars still allows a model that costs nothing.
    pub fn is_reached(&self, tokens: u64, usd: f64) -> bool {
        self.tokens.is_some_and(|limit| tokens >= limit) || self.usd.is_some_and(|limit| usd >= limit && usd > 0.0)
    }

    /// Whether another task may start beside those that are running. Their cost is known only when they end, so each is
    /// taken to cost the mean, and no more run at once than that mean was taken from.
    pub fn has_room(&self, spent: &Spent, running: usize) -> bool {
        let is_unlimited = self.tokens.is_none() && self.usd.is_none();
        if running == 0 || is_unlimited {
            return !self.is_reached(spent.tokens, spent.usd);
        }
        let growth = 1.0 + (running + 1) as f64 / f64::from(spent.runs.max(1));
        let expected_tokens = (spent.tokens as f64 * growth) as u64;
        let expected_usd = spent.usd * growth;
        running < spent.runs as usize && !self.is_reached(expected_tokens, expected_usd)
    }

    pub fn left(&self, spent: &Spent) -> Self {
        let tokens = self.tokens.map(|limit| limit.saturating_sub(spent.tokens));
        Self { tokens, usd: self.usd.map(|limit| (limit - spent.usd).max(0.0)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_of_one_size_pass_the_total_by_less_than_one_however_many_may_run_at_once() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let limit = random.u64(1..50_000);
            let cost = random.u64(50..3_000);
            let parallel = random.usize(1..300);
            let total = TotalBudget { tokens: Some(limit), usd: None };
            let mut spent = Spent::default();
            let mut running = 0;
            loop {
                while running < parallel && total.has_room(&spent, running) {
                    running += 1;
                }
                let Some(others) = running.checked_sub(1) else { break };
                running = others;
                spent.add(&Usage { input: cost, ..Usage::default() });
            }
            assert!((limit..limit + cost).contains(&spent.tokens), "{} of {limit} at {cost}", spent.tokens);
        }
    }
}
