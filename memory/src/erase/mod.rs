//! The only two ways in which anything leaves the journal: forgetting a fact, and deleting a session.
//!
//! It knows no other module's tables. It scrubs every column of text that the schema lists, and the owners of rows
//! that need more than that supply [`OtherStores`].

mod delete;
mod files;
mod forget;
mod scrubber;
mod store;

use anyhow::Result;
pub use forget::{Forgotten, Mode, is_specific};
use rusqlite::Transaction;
pub use scrubber::Scrubber;

use crate::facts::Facts;
use crate::search::Search;

/// Takes what a scrubber finds out of one module's rows, and gives how many of them changed.
pub type ScrubRows = fn(&Transaction, &Scrubber) -> Result<usize>;

/// Rows that must not simply have their text replaced, or that hold it in another form.
#[derive(Clone, Copy)]
pub struct OtherStores {
    /// These run first, while the rows still hold the text.
    pub before_scrubbing: &'static [ScrubRows],
    /// This runs only if no skill's files still hold the text, since such a skill would then differ from its own
    /// newest revision.
    pub skill_history: ScrubRows,
}

pub struct Eraser {
    facts: Facts,
    search: Search,
    other_stores: OtherStores,
}

impl Eraser {
    pub fn new(facts: Facts, search: Search, other_stores: OtherStores) -> Self {
        Self { facts, search, other_stores }
    }

    /// Removes what deleted text leaves behind: in the embedded model's state after reading a prompt, in the index,
    /// in half-empty pages and in the write-ahead log.
    fn remove_traces(&self) -> Result<()> {
        files::remove_folder(&self.facts.home.cache().join("prompts"))?;
        self.search.purge()?;
        self.facts.db.remove_traces()
    }
}
