//! Notices a turn that is going round in circles.

/// The longest cycle that is looked for, in steps.
const LONGEST_CYCLE: usize = 6;
const WARN_AT_ROUND: usize = 3;
const STOP_AT_ROUND: usize = 5;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Fine,
    Warn,
    Stop,
}

#[derive(Default)]
pub struct RepeatGuard {
    /// A hash of each step's calls and their results.
    steps: Vec<u64>,
    warned: bool,
}

impl RepeatGuard {
    pub fn observe(&mut self, step: u64) -> Verdict {
        self.steps.push(step);
        let rounds = |length: usize| {
            let mut cycles = self.steps.rchunks_exact(length);
            cycles.next().map_or(0, |last| 1 + cycles.take_while(|cycle| *cycle == last).count())
        };
        let rounds = (1..=LONGEST_CYCLE).map(rounds).max().unwrap_or(0);
        let was_warned = self.warned;
        self.warned = rounds >= WARN_AT_ROUND;
        match rounds {
            STOP_AT_ROUND.. => Verdict::Stop,
            WARN_AT_ROUND.. if !was_warned => Verdict::Warn,
            _ => Verdict::Fine,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_short_cycle_is_warned_of_once_and_stopped_on_its_fifth_round() {
        let mut random = fastrand::Rng::with_seed(4);
        for length in 1..=LONGEST_CYCLE {
            let mut guard = RepeatGuard::default();
            (0..random.usize(..20)).for_each(|_| assert_eq!(guard.observe(random.u64(..)), Verdict::Fine));
            let verdicts: Vec<_> = (0..5 * length).map(|step| guard.observe((step % length) as u64)).collect();
            assert_eq!(verdicts.iter().position(|verdict| *verdict == Verdict::Stop), Some(5 * length - 1));
            assert_eq!(verdicts.iter().filter(|verdict| **verdict == Verdict::Warn).count(), 1);
        }
    }
}
