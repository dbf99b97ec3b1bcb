//! Finding the facts that a text is about, straight from the database.

use std::collections::HashMap;

use anyhow::Result;
use rusqlite::{Connection, params};

use super::likeness::{Gist, weight};
use super::{Fact, Facts, store};
use crate::Scope;

/// A long message is known by its start.
const BYTES_READ: usize = 2_000;
const MOST_TERMS: usize = 48;
/// A word in more facts than this picks out none of them.
const COMMONPLACE: usize = 200;

/// Live and archived facts that share words with `text`, with the weight of those words, best first.
pub(super) fn sharing_words(
    connection: &Connection,
    scope: &Scope,
    text: &str,
    limit: usize,
) -> Result<Vec<(Fact, f64)>> {
    let mut any = connection.prepare_cached("SELECT 1 FROM facts WHERE scope = ?")?;
    if !any.exists([&scope.0])? {
        return Ok(Vec::new());
    }
    let mut holders = connection.prepare_cached(
        "SELECT fact FROM fact_terms CROSS JOIN facts ON id = fact WHERE term = ? AND scope = ? LIMIT ?",
    )?;
    let mut gist = Gist::of(habitus_config::clip::head(text, BYTES_READ));
    gist.terms.truncate(MOST_TERMS);
    let mut scores: HashMap<i64, f64> = HashMap::new();
    for term in gist.set() {
        let values = params![store::term_key(term), scope.0, COMMONPLACE as i64 + 1];
        let ids: Vec<i64> = holders.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?;
        let rarity = (4.0 / ids.len() as f64).min(1.0).sqrt();
        for id in ids.iter().filter(|_| ids.len() <= COMMONPLACE) {
            *scores.entry(*id).or_default() += weight(term) * rarity;
        }
    }
    let mut ranked: Vec<_> = scores.into_iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
    ranked.into_iter().take(limit).map(|(id, score)| Ok((store::by_id(connection, id)?, score))).collect()
}

impl Facts {
    /// Up to `limit` live or archived facts that match `text` well, best first. It reads no file and no index.
    pub fn related(&self, scope: &Scope, text: &str, limit: usize) -> Result<Vec<Fact>> {
        let candidates = self.db.read(|connection| sharing_words(connection, scope, text, limit + 8))?;
        let Some(&(_, best)) = candidates.first() else { return Ok(Vec::new()) };
        let mass = |text: &str| Gist::of(text).set().into_iter().map(weight).sum::<f64>();
        let asked = mass(habitus_config::clip::head(text, BYTES_READ));
        // One telling word will do if it is a fair part of the question or of the fact; two always do.
        let matches_well = |(fact, shared): &(Fact, f64)| {
            let enough =
                *shared >= 2.0 || (*shared >= asked.clamp(0.6, 0.9) && *shared >= 0.3 * asked.min(mass(&fact.text)));
            enough && *shared >= best / 2.0
        };
        Ok(candidates.into_iter().filter(matches_well).map(|(fact, _)| fact).take(limit).collect())
    }

    /// Notes that these facts were of use, which keeps them in their file for longer.
    pub fn mark_used(&self, facts: &[Fact]) -> Result<()> {
        if facts.is_empty() {
            return Ok(());
        }
        self.db.write(|transaction| facts.iter().try_for_each(|fact| store::mark_used(transaction, fact.id)))
    }
}
