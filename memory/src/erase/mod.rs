//! The only two ways in which anything leaves the journal: forgetting a fact, and deleting a session.

mod delete;
mod forget;
mod scrubber;
mod tables;

use anyhow::Result;
pub use delete::delete_sessions;
pub use forget::{Forgotten, facts_holding, forget, is_specific};

use crate::facts::Facts;
use crate::search::Search;

/// Removes what deleted text leaves behind in the index, in half-empty pages and in the write-ahead log.
fn remove_traces(facts: &Facts) -> Result<()> {
    Search::new(&facts.home, &facts.db).purge()?;
    facts.db.remove_traces()
}
