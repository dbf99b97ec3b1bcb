//! The ways in which tasks were asked for, and finding those most like a new one.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use habitus_config::clip;
use habitus_memory::journal::TurnId;
use rusqlite::{Connection, params};

use super::KindId;
use crate::terms::{Analyzer, stable_hash};

/// A task is known by its first words; what follows is mostly its material.
const MOST_TERMS: usize = 48;
/// Wordings looked at for each term, newest first, which keeps the cost level as the years go by.
const RECENT: u32 = 200;
const COMPARED: usize = 24;

pub struct Wording(BTreeSet<i64>);

impl Wording {
    pub fn of(text: &str) -> Option<Self> {
        let mut terms = BTreeSet::new();
        Analyzer::default().each(clip::head(text, 4_096), |term| {
            if terms.len() < MOST_TERMS {
                terms.insert(stable_hash(term.bytes()));
            }
        });
        (!terms.is_empty()).then_some(Self(terms))
    }

    /// Kinds with a wording like this one, each with the cosine of its closest, best first.
    pub fn nearest(&self, connection: &Connection) -> Result<Vec<(KindId, f32)>> {
        let mut holding = connection
            .prepare_cached("SELECT wording FROM wording_terms WHERE term = ?1 ORDER BY wording DESC LIMIT ?2")?;
        let mut shared = HashMap::<i64, u32>::new();
        for term in &self.0 {
            for wording in holding.query_map(params![term, RECENT], |row| row.get(0))? {
                *shared.entry(wording?).or_default() += 1;
            }
        }
        let mut candidates: Vec<(u32, i64)> = shared.into_iter().map(|(wording, count)| (count, wording)).collect();
        candidates.sort_unstable_by(|a, b| b.cmp(a));
        let mut stored = connection.prepare_cached("SELECT kind, terms FROM wordings WHERE id = ?1")?;
        let mut kinds = Vec::new();
        for (_, wording) in candidates.into_iter().take(COMPARED) {
            let (kind, terms): (KindId, String) = stored.query_row([wording], |row| row.try_into())?;
            kinds.push((kind, self.cosine(&serde_json::from_str(&terms)?)));
        }
        kinds.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut seen = HashSet::new();
        kinds.retain(|(kind, _)| seen.insert(*kind));
        Ok(kinds)
    }

    fn cosine(&self, other: &BTreeSet<i64>) -> f32 {
        let shared = self.0.intersection(other).count();
        // One word in common is chance, unless it is all that either says.
        if shared < 2 && self.0 != *other {
            return 0.0;
        }
        shared as f32 / ((self.0.len() * other.len()) as f32).sqrt()
    }

    /// Adds it to a kind, or founds a new one.
    pub fn store(&self, connection: &Connection, kind: Option<KindId>, turn: TurnId) -> Result<KindId> {
        let terms = serde_json::to_string(&self.0)?;
        connection.execute("INSERT INTO wordings (kind, turn, terms) VALUES (0, ?1, ?2)", params![turn, terms])?;
        let id = connection.last_insert_rowid();
        let kind = kind.unwrap_or(KindId(id));
        connection.execute("UPDATE wordings SET kind = ?2 WHERE id = ?1", params![id, kind])?;
        connection.execute("INSERT INTO wording_terms SELECT value, ?1 FROM json_each(?2)", params![id, terms])?;
        Ok(kind)
    }
}
