//! The ways in which tasks were asked for, and finding those most like a new one.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use habitus_config::clip;
use habitus_memory::words::stable_hash;
use rusqlite::Connection;

use super::store::{self, WordingId};
use crate::ids::KindId;
use crate::terms::Analyzer;

const BYTES_READ: usize = 4_096;
/// A task is known by its first words; what follows is mostly its material.
const MOST_TERMS: usize = 48;
/// Only the newest wordings are looked at, which keeps the cost level as the years go by.
const WORDINGS_PER_TERM: u32 = 200;
/// So many of the wordings that share the most terms are compared in full.
const WORDINGS_COMPARED: usize = 24;

pub struct Wording {
    /// As hashes, so that the graph holds no text.
    pub terms: BTreeSet<i64>,
}

impl Wording {
    /// `None` if the text has only stop words.
    pub fn of(text: &str) -> Option<Self> {
        let mut terms = BTreeSet::new();
        Analyzer::default().for_each_term(clip::head(text, BYTES_READ), |term| {
            if terms.len() < MOST_TERMS {
                terms.insert(stable_hash(term.bytes()).cast_signed());
            }
        });
        (!terms.is_empty()).then_some(Self { terms })
    }

    /// Kinds with a wording like this one, each with the cosine of its closest, best first.
    pub fn nearest_kinds(&self, connection: &Connection) -> Result<Vec<(KindId, f32)>> {
        let mut shared_terms = HashMap::<WordingId, u32>::new();
        for term in &self.terms {
            for wording in store::wordings_with(connection, *term, WORDINGS_PER_TERM)? {
                *shared_terms.entry(wording).or_default() += 1;
            }
        }
        let mut candidates = Vec::from_iter(shared_terms);
        candidates.sort_unstable_by_key(|&(wording, shared)| Reverse((shared, wording)));

        let mut kinds = Vec::new();
        for (wording, _) in candidates.into_iter().take(WORDINGS_COMPARED) {
            let (kind, terms) = store::wording(connection, wording)?;
            kinds.push((kind, self.cosine(&terms)));
        }
        kinds.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut seen = HashSet::new();
        kinds.retain(|(kind, _)| seen.insert(*kind));
        Ok(kinds)
    }

    fn cosine(&self, other: &BTreeSet<i64>) -> f32 {
        let shared = self.terms.intersection(other).count();
        // One word in common is chance, unless it is all that either says.
        if shared < 2 && self.terms != *other {
            return 0.0;
        }
        shared as f32 / ((self.terms.len() * other.len()) as f32).sqrt()
    }
}
