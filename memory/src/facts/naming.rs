//! Finding the entry that an edit names: by `#` and its id, by its text, by a part of it, or by something close.

use anyhow::{Result, bail, ensure};
use habitus_config::clip;

use super::file::LONGEST_ENTRY;
use super::{Fact, FactId, likeness};

/// The resemblance from which an entry may be the one that is meant.
const GOOD_MATCH: f64 = 0.7;
/// By how much it must beat the next best.
const CLEAR_LEAD: f64 = 0.25;
const MOST_LISTED: usize = 5;

/// If it is in doubt which of `facts` is meant, the error lists the candidates.
pub(super) fn find<'a>(facts: &'a [Fact], name: &str) -> Result<&'a Fact> {
    let name = name.trim();
    ensure!(!name.is_empty(), "name the entry by a few of its words");
    ensure!(!facts.is_empty(), "the memory is empty");
    let id = name.strip_prefix('#').and_then(|id| id.parse::<FactId>().ok());
    let wanted = normalised(name);
    if let Some(exact) = facts.iter().find(|fact| Some(fact.id) == id || normalised(&fact.text) == wanted) {
        return Ok(exact);
    }

    let ranked = rank(facts, &wanted);
    let (best_score, best) = ranked[0];
    let next_score = ranked.get(1).map_or(0.0, |(score, _)| *score);
    if best_score >= GOOD_MATCH && best_score - next_score >= CLEAR_LEAD {
        return Ok(best);
    }
    let problem = if best_score >= GOOD_MATCH { "several entries match" } else { "no entry matches" };
    let line = |(_, fact): &(f64, &Fact)| format!("\n#{} {}", fact.id, clip::line(&fact.text, 160));
    let listed: String = ranked.iter().take(MOST_LISTED).map(line).collect();
    bail!("{problem} `{}`; name one of these by its number, such as #{}:{listed}", clip::line(name, 80), best.id)
}

fn normalised(text: &str) -> String {
    clip::line(text, LONGEST_ENTRY).to_lowercase()
}

/// The facts that contain `wanted` or, if none does, all of them by their resemblance to it. Best first.
fn rank<'a>(facts: &'a [Fact], wanted: &str) -> Vec<(f64, &'a Fact)> {
    let containing = facts.iter().filter(|fact| normalised(&fact.text).contains(wanted));
    let mut ranked: Vec<_> = containing.map(|fact| (1.0, fact)).collect();
    if ranked.is_empty() {
        ranked = facts.iter().map(|fact| (likeness::resemblance(wanted, &fact.text), fact)).collect();
        ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    }
    ranked
}
