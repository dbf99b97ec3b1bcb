//! The only two ways in which anything leaves the journal: forgetting a fact, and deleting a session.

mod delete;
mod forget;
mod scrubber;
mod tables;

use anyhow::{Result, ensure};

pub use delete::delete_sessions;
pub use forget::{Forgotten, facts_holding, forget, is_specific};

use crate::facts::Facts;
use crate::search::Search;

/// Removes what deleted text leaves behind in the index, in half-empty pages and in the write-ahead log.
fn remove_traces(facts: &Facts) -> Result<()> {
    Search::new(&facts.home, &facts.db).purge()?;
    facts.db.read(|connection| {
        connection.execute_batch("VACUUM")?;
        let busy: bool = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        ensure!(!busy, "it is deleted, but another program is reading state.db, so traces may remain until that ends");
        Ok(())
    })
}
