//! What `memory forget` does to approvals.

use anyhow::Result;
use habitus_memory::erase::Scrubber;
use rusqlite::Transaction;

/// Removes the approvals that hold the text, since a scrubbed one would allow something else. Gives their number.
pub fn forget_approvals(transaction: &Transaction, scrubber: &Scrubber) -> Result<usize> {
    let mut query = transaction.prepare("SELECT id, key || ' ' || what FROM approvals")?;
    let all: Vec<(i64, String)> = query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let mut removed = 0;
    for (id, text) in all {
        if scrubber.finds(&text) {
            removed += transaction.execute("DELETE FROM approvals WHERE id = ?", [id])?;
        }
    }
    Ok(removed)
}
