//! Holds output to a pattern, byte by byte.

mod schema;
mod string;

use regex_automata::Anchored;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::start;

pub use self::schema::pattern;
use crate::{Error, Result};

const MAX_PATTERN_BYTES: usize = 32 << 20;
const MAX_STATE_BYTES: usize = 256 << 20;

pub struct Grammar {
    automaton: DFA,
    cache: Cache,
    state: LazyStateID,
}

impl Grammar {
    pub fn new(pattern: &str) -> Result<Self> {
        // Clearing the cache would void the state that we hold, so a full one must fail instead.
        let automaton = DFA::builder()
            .configure(DFA::config().cache_capacity(MAX_STATE_BYTES).minimum_cache_clear_count(Some(0)))
            .thompson(thompson::Config::new().nfa_size_limit(Some(MAX_PATTERN_BYTES)))
            .build(&format!(r"(?:{pattern})\z"))
            .map_err(|_| Error::Schema("it is too large".into()))?;
        let mut cache = automaton.create_cache();
        let start = start::Config::new().anchored(Anchored::Yes);
        let state = automaton.start_state(&mut cache, &start).map_err(Error::compute)?;
        Ok(Self { automaton, cache, state })
    }

    fn after(&mut self, from: LazyStateID, bytes: &[u8]) -> Option<LazyStateID> {
        bytes.iter().try_fold(from, |state, &byte| {
            self.automaton.next_state(&mut self.cache, state, byte).ok().filter(|next| !next.is_dead())
        })
    }

    fn ends_at(&mut self, state: LazyStateID) -> bool {
        self.automaton.next_eoi_state(&mut self.cache, state).is_ok_and(|end| end.is_match())
    }

    pub fn allows(&mut self, bytes: &[u8]) -> bool {
        !bytes.is_empty() && self.after(self.state, bytes).is_some()
    }

    /// Moves past bytes that are allowed.
    pub fn advance(&mut self, bytes: &[u8]) {
        self.state = self.after(self.state, bytes).unwrap_or(self.state);
    }

    pub fn may_end(&mut self) -> bool {
        self.ends_at(self.state)
    }

    /// The bytes that must come next, and whether nothing can follow them.
    pub fn forced(&mut self) -> (Vec<u8>, bool) {
        let mut state = self.state;
        let mut bytes = Vec::new();
        loop {
            let may_end = self.ends_at(state);
            let mut ways = (0..=u8::MAX).filter_map(|byte| Some((byte, self.after(state, &[byte])?)));
            match (ways.next(), ways.next()) {
                (Some((byte, next)), None) if !may_end => {
                    bytes.push(byte);
                    state = next;
                }
                (way, _) => return (bytes, way.is_none() && may_end),
            }
        }
    }
}

#[cfg(test)]
mod tests;
