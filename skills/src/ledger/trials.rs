//! Paired trials: the same tasks with a skill and without it, and what the difference shows.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::word_enum::word_enum;

/// The normal quantile of a 95% interval.
const Z: f64 = 1.959_964;

word_enum! {
    /// Whether the interval for success lies above zero, below it, or across it.
    Verdict {
        Helps = "helps",
        Harms = "harms",
        Inconclusive = "inconclusive",
    }
}

/// One run of a task.
#[derive(Clone, Copy)]
pub struct Sample {
    pub success: bool,
    pub steps: u32,
    pub tokens: u64,
}

/// Two means, their difference and its 95% interval, which takes two pairs.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Estimate {
    pub with: f64,
    pub without: f64,
    pub difference: f64,
    pub interval: Option<[f64; 2]>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Trial {
    pub verdict: Verdict,
    pub pairs: u32,
    /// Pairs in which only the run with the skill succeeded, and those in which only the other did.
    pub wins: u32,
    pub losses: u32,
    pub success: Estimate,
    pub steps: Estimate,
    pub tokens: Estimate,
}

/// Sums pairs up as they come.
#[derive(Default)]
pub struct Pairs {
    count: u32,
    wins: u32,
    losses: u32,
    success: Sums,
    steps: Sums,
    tokens: Sums,
}

#[derive(Default)]
struct Sums {
    with: f64,
    without: f64,
    squared_differences: f64,
}

impl Sums {
    fn add(&mut self, with: f64, without: f64) {
        self.with += with;
        self.without += without;
        self.squared_differences += (with - without).powi(2);
    }

    /// With Student's interval for paired means.
    fn estimate(&self, pairs: u32) -> Estimate {
        let count = f64::from(pairs);
        let with = self.with / count;
        let without = self.without / count;
        let difference = (self.with - self.without) / count;
        let interval = (pairs > 1).then(|| {
            let variance = (self.squared_differences - count * difference.powi(2)).max(0.0) / (count - 1.0);
            let margin = student_quantile(pairs - 1) * (variance / count).sqrt();
            [difference - margin, difference + margin]
        });
        Estimate { with, without, difference, interval }
    }
}

/// The 97.5% quantile of Student's distribution.
fn student_quantile(degrees_of_freedom: u32) -> f64 {
    let exact = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];
    let n = f64::from(degrees_of_freedom);
    let series = Z + (Z.powi(3) + Z) / (4.0 * n) + (5.0 * Z.powi(5) + 16.0 * Z.powi(3) + 3.0 * Z) / (96.0 * n * n);
    exact.get(degrees_of_freedom as usize - 1).copied().unwrap_or(series)
}

/// The lower end of Tango's score interval for a paired difference of shares, with a continuity correction. Unlike
/// Student's it stays honest for few pairs: five wins out of five can be chance, and six cannot.
fn lowest_difference(pairs: f64, wins: f64, losses: f64) -> f64 {
    let is_ruled_out = |difference: f64| {
        let b = (2.0 * pairs - wins + losses) * difference - wins - losses;
        let c = -losses * difference * (1.0 - difference);
        let loss_rate = ((b * b - 8.0 * pairs * c).max(0.0).sqrt() - b) / (4.0 * pairs);
        let variance = pairs * (2.0 * loss_rate + difference * (1.0 - difference));
        wins - losses - pairs * difference - 1.0 > Z * variance.max(0.0).sqrt()
    };
    let mut low = -1.0;
    let mut high = (wins - losses) / pairs;
    for _ in 0..50 {
        let middle = f64::midpoint(low, high);
        if is_ruled_out(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

impl Pairs {
    pub fn add(&mut self, with: Sample, without: Sample) {
        self.count += 1;
        self.wins += u32::from(with.success && !without.success);
        self.losses += u32::from(without.success && !with.success);
        self.success.add(with.success.into(), without.success.into());
        self.steps.add(with.steps.into(), without.steps.into());
        self.tokens.add(with.tokens as f64, without.tokens as f64);
    }

    /// `None` if there are no pairs.
    pub fn trial(&self) -> Option<Trial> {
        let Self { count: pairs, wins, losses, .. } = *self;
        if pairs == 0 {
            return None;
        }
        let lowest = |wins: u32, losses: u32| lowest_difference(pairs.into(), wins.into(), losses.into());
        let low = lowest(wins, losses);
        let high = -lowest(losses, wins);
        let verdict = if low > 0.0 {
            Verdict::Helps
        } else if high < 0.0 {
            Verdict::Harms
        } else {
            Verdict::Inconclusive
        };
        let success = Estimate { interval: Some([low, high]), ..self.success.estimate(pairs) };
        let steps = self.steps.estimate(pairs);
        let tokens = self.tokens.estimate(pairs);
        Some(Trial { verdict, pairs, wins, losses, success, steps, tokens })
    }
}

/// A small table.
impl fmt::Display for Trial {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:<9}{:>9}{:>9}{:>12}  95% interval", "", "with", "without", "difference")?;
        let rows = [
            ("success", self.success, 100.0, 0, "%"),
            ("steps", self.steps, 1.0, 1, ""),
            ("tokens", self.tokens, 1.0, 0, ""),
        ];
        for (label, estimate, scale, decimals, unit) in rows {
            let [with, without] =
                [estimate.with, estimate.without].map(|mean| format!("{:.decimals$}{unit}", mean * scale));
            let signed = |value: f64| format!("{:+.decimals$}{unit}", value * scale);
            let interval = estimate.interval.map_or("-".to_owned(), |ends| ends.map(signed).join(" to "));
            writeln!(out, "{label:<9}{with:>9}{without:>9}{:>12}  {interval}", signed(estimate.difference))?;
        }
        let Self { verdict, pairs, wins, losses, .. } = self;
        write!(out, "Verdict: {verdict}. Pairs: {pairs}, of which the skill won {wins} and lost {losses}.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial(successes: impl IntoIterator<Item = (bool, bool)>) -> Trial {
        let mut pairs = Pairs::default();
        let sample = |success| Sample { success, steps: 1, tokens: 1 };
        successes.into_iter().for_each(|(with, without)| pairs.add(sample(with), sample(without)));
        pairs.trial().unwrap()
    }

    #[test]
    fn a_verdict_takes_six_pairs_that_agree() {
        assert_eq!(trial([(true, false); 5]).verdict, Verdict::Inconclusive);
        assert_eq!(trial([(true, false); 6]).verdict, Verdict::Helps);
        assert_eq!(trial([(false, true); 6]).verdict, Verdict::Harms);
        assert_eq!(trial([(true, true); 500]).verdict, Verdict::Inconclusive);
    }

    #[test]
    fn the_interval_for_success_covers_the_truth_95_times_in_100() {
        let mut random = fastrand::Rng::with_seed(3);
        for (count, with, without) in [(3, 0.5, 0.5), (8, 0.5, 0.5), (10, 0.95, 0.3), (30, 0.1, 0.6), (200, 0.7, 0.65)]
        {
            let covers = |_: &u32| {
                let pairs = (0..count).map(|_| (random.f64() < with, random.f64() < without));
                let [low, high] = trial(pairs).success.interval.unwrap();
                let widest = 2.0 * Z / f64::from(count).sqrt() + 2.0 / f64::from(count);
                assert!(-1.0 <= low && high <= 1.0 && high - low < widest);
                (low..=high).contains(&(with - without))
            };
            let covered = (0..1000).filter(covers).count();
            assert!(covered >= 945, "{covered} of 1000 for {count} pairs");
        }
    }

    #[test]
    fn the_interval_for_a_mean_is_that_of_students_sleep_data() {
        let mut sums = Sums::default();
        [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4].into_iter().for_each(|gain| sums.add(gain + 3.0, 3.0));
        let [low, high] = sums.estimate(10).interval.unwrap();
        assert!((low - 0.700).abs() < 0.001 && (high - 2.460).abs() < 0.001, "{low} {high}");
        assert!((student_quantile(11) - 2.201).abs() < 0.003 && (student_quantile(60) - 2.000).abs() < 0.001);
    }
}
