//! Finding the facts that a text is about, straight from the database.

use std::collections::HashMap;

use anyhow::Result;
use habitus_config::clip;
use rusqlite::Connection;

use super::likeness::{Gist, weight};
use super::{Fact, FactId, Facts, store};
use crate::Scope;

/// A long message is known by its start.
const BYTES_READ: usize = 2_000;
const MOST_TERMS: usize = 48;
/// A word in more facts than this picks out none of them.
const COMMONPLACE: usize = 200;
/// A word in up to this many facts has its full weight.
const RARE: f64 = 4.0;
/// Looked at beyond the number wanted, since some do not match well enough.
const SPARE_CANDIDATES: usize = 8;

pub(super) struct Candidate {
    pub fact: Fact,
    /// The weight of the words that it shares with the text.
    shared_weight: f64,
}

/// Live and archived facts that share words with `text`, best first.
pub(super) fn sharing_words(
    connection: &Connection,
    scope: &Scope,
    text: &str,
    limit: usize,
) -> Result<Vec<Candidate>> {
    if !store::facts::has_any(connection, scope)? {
        return Ok(Vec::new());
    }
    let mut gist = Gist::of(clip::head(text, BYTES_READ));
    gist.terms.truncate(MOST_TERMS);
    let mut weights: HashMap<FactId, f64> = HashMap::new();
    for term in gist.set() {
        let holders = store::terms::facts_with(connection, scope, term, COMMONPLACE + 1)?;
        if holders.len() > COMMONPLACE {
            continue;
        }
        let rarity = (RARE / holders.len() as f64).min(1.0).sqrt();
        for id in holders {
            *weights.entry(id).or_default() += weight(term) * rarity;
        }
    }
    let mut ranked: Vec<_> = weights.into_iter().collect();
    ranked.sort_by(|(a, a_weight), (b, b_weight)| b_weight.total_cmp(a_weight).then(b.cmp(a)));
    ranked.truncate(limit);
    let load = |(id, shared_weight)| Ok(Candidate { fact: store::facts::by_id(connection, id)?, shared_weight });
    ranked.into_iter().map(load).collect()
}

fn total_weight(text: &str) -> f64 {
    Gist::of(text).set().into_iter().map(weight).sum()
}

impl Candidate {
    /// One telling word will do if it is a fair part of the question or of the fact; two always do.
    fn shares_enough(&self, question_weight: f64) -> bool {
        if self.shared_weight >= 2.0 {
            return true;
        }
        let has_telling_word = self.shared_weight >= question_weight.clamp(0.6, 0.9);
        has_telling_word && self.shared_weight >= 0.3 * question_weight.min(total_weight(&self.fact.text))
    }
}

impl Facts {
    /// Up to `limit` live or archived facts that match `text` well, best first. It reads no file and no index.
    pub fn related(&self, scope: &Scope, text: &str, limit: usize) -> Result<Vec<Fact>> {
        let mut candidates =
            self.db.read(|connection| sharing_words(connection, scope, text, limit + SPARE_CANDIDATES))?;
        let Some(best) = candidates.first().map(|best| best.shared_weight) else { return Ok(Vec::new()) };
        let question_weight = total_weight(clip::head(text, BYTES_READ));
        candidates
            .retain(|candidate| candidate.shares_enough(question_weight) && candidate.shared_weight >= best / 2.0);
        Ok(candidates.into_iter().map(|candidate| candidate.fact).take(limit).collect())
    }

    /// Notes that these facts were of use, which keeps them in their file for longer.
    pub fn mark_used(&self, facts: &[Fact]) -> Result<()> {
        if facts.is_empty() {
            return Ok(());
        }
        self.db.write(|transaction| facts.iter().try_for_each(|fact| store::facts::mark_used(transaction, fact.id)))
    }
}
